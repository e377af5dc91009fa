"""Hashes that identify inputs and outputs without storing their paths."""

import hashlib
import secrets
from collections.abc import Sequence
from pathlib import Path

from vidsal_cli.core.ownership import SourceIdentity
from vidsal_cli.media.formats import STANDARD_STREAM

_SAMPLE_COUNT = 16
_SAMPLE_BYTES = 1 << 14


def compute_digest(*parts: str | Sequence[object]) -> str:
    """Return the SHA-256 of strings, integers, and lists or tuples of them. Format-1 resume records depend on it."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def get_path_id(path: Path) -> str:
    return compute_digest(str(path.resolve()))[:8]


def get_file_fingerprint(path: Path) -> tuple[int, int]:
    """Return (size in bytes, modification time in nanoseconds)."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def identify_source(source: Path, files: Sequence[Path]) -> SourceIdentity:
    """Identify `source` by its path, and by the names, sizes and sampled bytes of its `files`. Stdin is always new."""
    if source == STANDARD_STREAM:
        return SourceIdentity(secrets.token_hex(4), secrets.token_hex(8))
    sizes = [(path.name, path.stat().st_size) for path in files if path.is_file()]
    samples = [_hash_samples(path) for path in files[:: len(files) // _SAMPLE_COUNT + 1] if path.is_file()]
    return SourceIdentity(get_path_id(source), compute_digest(sizes, samples)[:16])


def _hash_samples(path: Path) -> str:
    digest, size = hashlib.sha256(), path.stat().st_size
    with path.open("rb") as file:
        for offset in range(0, size, max(size // _SAMPLE_COUNT, _SAMPLE_BYTES)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()
