"""A stack in a temporary file, which reverses a stream of any length in constant memory."""

import io
import os
import struct
from typing import IO, Any

import numpy as np

from vidsal_cli.core.arrays import Array

_RECORD_LENGTH = struct.Struct("<Q")


class DiskStack:
    """Each record is a compressed .npz archive, followed by its length in bytes."""

    def __init__(self, file: IO[bytes]) -> None:
        """`file` is empty, and open for reading and writing."""
        self._file = file

    def __bool__(self) -> bool:
        return self._file.tell() > 0

    def push_record(self, **arrays: Any) -> None:
        record = io.BytesIO()
        np.savez_compressed(record, allow_pickle=False, **arrays)
        self._file.write(record.getvalue() + _RECORD_LENGTH.pack(len(record.getvalue())))

    def pop_record(self) -> dict[str, Array]:
        """Remove the last record, and release its disk space."""
        end = self._file.seek(-_RECORD_LENGTH.size, os.SEEK_END)
        (length,) = _RECORD_LENGTH.unpack(self._file.read())
        start = self._file.seek(end - length)
        record = io.BytesIO(self._file.read(length))
        self._file.truncate(self._file.seek(start))
        return dict(np.load(record))

    def clear_records(self) -> None:
        self._file.truncate(self._file.seek(0))
