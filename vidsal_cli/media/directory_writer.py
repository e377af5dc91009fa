"""Writing many files into one output directory, under the overwrite rule of `core.ownership`."""

import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from vidsal_cli.core.atomic_files import create_temporary_path
from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.ownership import (
    DEFAULT_POLICY,
    ManifestEntry,
    OverwritePolicy,
    is_unchanged,
    read_manifest,
    update_manifest,
    validate_entry,
)


class DirectoryWriter:
    """Collects files in a hidden staging directory, and moves them into `directory` on `commit`."""

    def __init__(
        self,
        directory: Path,
        policy: OverwritePolicy = DEFAULT_POLICY,
        prunes: bool = False,
        is_partial: bool = False,
    ) -> None:
        """With `prunes`, `commit` removes the unchanged frames of other inputs that have a suffix of the new files.

        `is_partial` says that the new files cover only a time range of `policy.source`. Frames whose input is not
        recorded then stay, as they may be another range of it.
        """
        self._directory, self._policy = directory.resolve(), policy
        self._prunes, self._is_partial = prunes, is_partial
        if self._directory.exists() and not self._directory.is_dir():
            raise UsageError(f"{directory} is a file, so it cannot be the output directory")
        self._previous_entries = read_manifest(self._directory)
        self._new_entries: dict[str, ManifestEntry] = {}
        if prunes and policy.is_default_name:
            for name, entry in self._previous_entries.items():
                if entry.source and self._is_stale(entry) and is_unchanged(self._directory / name, entry):
                    validate_entry(self._directory / name, entry, policy)
        self._created_directories = [path for path in (self._directory, *self._directory.parents) if not path.exists()]
        self._exit_stack = ExitStack()
        self._staging_directory = self._exit_stack.enter_context(
            create_temporary_path(self._directory, directory, is_directory=True)
        )

    def write(self, name: str, content: bytes) -> None:
        validate_entry(self._directory / name, self._previous_entries.get(name), self._policy)
        (self._staging_directory / name).write_bytes(content)
        self._new_entries[name] = ManifestEntry(zlib.crc32(content), self._policy.source, bool(self._policy.source))

    def commit(self) -> None:
        pruned_suffixes = {Path(name).suffix for name in self._new_entries} if self._prunes else set()
        with update_manifest(self._directory) as entries:
            # A file may have been created or edited since `write` validated it.
            for name in self._new_entries:
                validate_entry(self._directory / name, entries.get(name), self._policy)
            for name in entries.keys() - self._new_entries.keys():
                path = self._directory / name
                is_stale = path.suffix in pruned_suffixes and self._is_stale(entries[name])
                if is_stale and is_unchanged(path, entries.pop(name)):
                    path.unlink()
            entries |= self._new_entries
        for name in self._new_entries:
            (self._staging_directory / name).replace(self._directory / name)

    def close(self) -> None:
        """Remove the uncommitted files, and the directories that were created only for them."""
        self._exit_stack.close()
        with suppress(OSError):
            for directory in self._created_directories:
                directory.rmdir()

    def _is_stale(self, entry: ManifestEntry) -> bool:
        if entry.source and self._policy.source:
            return entry.is_frame and entry.source.content_id != self._policy.source.content_id
        return entry.is_frame and not self._is_partial
