"""Files that get their final name only once they are complete."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vidsal_cli.core.errors import VidsalError

_TEMPORARY_PATTERN = ".vidsal-????????????.partial"


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def lock_path(path: Path, blocking: bool = True) -> Iterator[None]:
    """Hold the interprocess lock for `path`, or raise `TimeoutError` if it is held and `blocking` is false.

    The operating system releases the lock when the process exits, even on SIGKILL.
    """
    from filelock import FileLock  # Deferred: it imports asyncio, which `--help` does not need.

    lock_file = path.with_name(f"{path.name}.lock")
    # filelock would retry forever in a directory that cannot have new files. This raises the error instead.
    lock_file.touch()
    with FileLock(lock_file, blocking=blocking):
        try:
            yield
        finally:
            # filelock retries when it has locked an unlinked file. Windows cannot unlink an open file.
            with suppress(OSError):
                lock_file.unlink()


@contextmanager
def create_temporary_path(directory: Path, target: Path, is_directory: bool = False) -> Iterator[Path]:
    """Yield a new hidden file or directory in `directory`, and remove it on exit. Errors name `target`."""
    path = directory / _TEMPORARY_PATTERN.replace("?" * 12, secrets.token_hex(6))
    with ExitStack() as stack:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock_path(path))
            stack.callback(_remove_path, path)
            path.mkdir() if is_directory else path.touch()
        except OSError as error:
            raise VidsalError(f"cannot write {target}: {error.strerror}") from error
        yield path


def replace_file(temporary_path: Path, path: Path) -> None:
    """Rename `temporary_path` to `path`, keeping the permissions of the file that it replaces."""
    if path.is_file():
        shutil.copymode(path, temporary_path)
    temporary_path.replace(path)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is removed otherwise.

    This is for vidsal's internal files. Use `ownership.write_output` for a path that the user chooses.
    """
    real_path = path.resolve()
    with create_temporary_path(real_path.parent, path) as temporary_path:
        yield temporary_path
        replace_file(temporary_path, real_path)


def remove_stale_temporary_files(directory: Path) -> None:
    """Remove the temporary files in `directory` whose process was killed."""
    for path in directory.glob(_TEMPORARY_PATTERN):
        with suppress(OSError), lock_path(path, blocking=False):
            _remove_path(path)
