"""The overwrite rule: vidsal replaces only a file that it wrote and that is unchanged since.

Each output directory has a manifest with one JSON array per line: `[name, crc32, source, is_frame]`, the fields of
`ManifestEntry`. Version 0.1.0 wrote `[name, crc32]`.
"""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from vidsal_cli.core.atomic_files import create_temporary_path, lock_path, replace_file, write_atomically
from vidsal_cli.core.errors import UsageError

MANIFEST_NAME = ".vidsal-files"
_CHUNK_BYTES = 1 << 20


class SourceIdentity(NamedTuple):
    """Identifies the input of an output without storing its path."""

    path_id: str
    content_id: str

    def matches(self, other: SourceIdentity) -> bool:
        """True if `other` is this input, even after it was either edited or moved."""
        return self.path_id == other.path_id or self.content_id == other.content_id


class ManifestEntry(NamedTuple):
    checksum: int
    source: SourceIdentity | None = None
    is_frame: bool = False
    """A per-frame file, which becomes stale when another input is written to its directory."""


class OverwritePolicy(NamedTuple):
    overwrite: bool = False
    """Replace any regular file."""
    source: SourceIdentity | None = None
    is_default_name: bool = False
    """The name was derived from `source`, so the output of another input must not be replaced."""


DEFAULT_POLICY = OverwritePolicy()


def compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _parse_row(row: bytes) -> tuple[str, ManifestEntry]:
    name, checksum, *details = json.loads(row)
    if name != Path(name).name:
        raise ValueError(name)
    if not details:
        return name, ManifestEntry(int(checksum), is_frame=True)
    source, is_frame = details
    return name, ManifestEntry(int(checksum), SourceIdentity(*source) if source else None, bool(is_frame))


def read_manifest(directory: Path) -> dict[str, ManifestEntry]:
    """Return the entries by file name. A malformed row claims no file."""
    entries: dict[str, ManifestEntry] = {}
    with suppress(FileNotFoundError, NotADirectoryError), (directory / MANIFEST_NAME).open("rb") as rows:
        for row in rows:
            with suppress(ValueError, TypeError, OverflowError):
                name, entries[name] = _parse_row(row)
    return entries


@contextmanager
def update_manifest(directory: Path) -> Iterator[dict[str, ManifestEntry]]:
    """Yield the entries under a lock, and store them if the block succeeds."""
    path = directory / MANIFEST_NAME
    with lock_path(path):
        entries = read_manifest(directory)
        yield entries
        with write_atomically(path) as temporary_path, temporary_path.open("w") as rows:
            for name, entry in entries.items():
                print(json.dumps([name, entry.checksum, entry.source, entry.is_frame]), file=rows)


def is_unchanged(path: Path, entry: ManifestEntry | None) -> bool:
    return entry is not None and path.is_file() and compute_checksum(path) == entry.checksum


def validate_entry(path: Path, entry: ManifestEntry | None, policy: OverwritePolicy) -> None:
    """Raise `UsageError` unless `policy` allows replacing `path`, whose manifest entry is `entry`."""
    if not os.path.lexists(path):
        return
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} exists and is not a regular file: choose another output")
    if policy.overwrite:
        return
    if entry is None:
        reason = "exists, and vidsal has no record of writing it"
    elif not is_unchanged(path, entry):
        reason = "was modified after vidsal wrote it"
    elif policy.is_default_name and entry.source and policy.source and not entry.source.matches(policy.source):
        reason = "is the output of another input"
    else:
        return
    raise UsageError(f"{path} {reason}: choose another output, or pass `overwrite`")


def validate_output_file(path: Path, policy: OverwritePolicy = DEFAULT_POLICY) -> None:
    """Raise `UsageError` if `write_output` would. Call this before expensive work."""
    real_path = path.resolve()
    if real_path.exists():
        entry = read_manifest(real_path.parent).get(real_path.name)
        validate_entry(path if path.exists() else real_path, entry, policy)


def record_output(path: Path, source: SourceIdentity | None = None) -> None:
    """Record that vidsal wrote the current content of `path`."""
    real_path = path.resolve()
    entry = ManifestEntry(compute_checksum(real_path), source)
    with update_manifest(real_path.parent) as entries:
        entries[real_path.name] = entry


@contextmanager
def write_output(path: Path, policy: OverwritePolicy = DEFAULT_POLICY) -> Iterator[Path]:
    """Yield a temporary path. If the block succeeds, apply the overwrite rule, rename it to `path` and record it."""
    real_path = path.resolve()
    with create_temporary_path(real_path.parent, path) as temporary_path:
        yield temporary_path
        entry = ManifestEntry(compute_checksum(temporary_path), policy.source)
        with update_manifest(real_path.parent) as entries:
            validate_entry(real_path, entries.get(real_path.name), policy)
            replace_file(temporary_path, real_path)
            entries[real_path.name] = entry


def get_inode_id(path: Path) -> tuple[int, int] | None:
    """Return (device, inode) of the resolved `path`, which all its links have in common, or None if it is absent."""
    try:
        status = path.resolve().stat()
    except FileNotFoundError, NotADirectoryError:
        return None
    return status.st_dev, status.st_ino


def validate_not_input(output_paths: Iterable[Path], input_paths: Iterable[Path]) -> None:
    """Raise `UsageError` if an output is an input, through links or `..` too. `overwrite` does not lift this."""
    input_ids = set(map(get_inode_id, input_paths)) - {None}
    for path in output_paths:
        if get_inode_id(path) in input_ids:
            raise UsageError(f"{path} is an input, and would be overwritten: choose another output")
