"""Standard input as a file that can be reopened during probing, and whose reads can be interrupted."""

import os
import sys
import threading
from collections import deque
from queue import SimpleQueue

_CHUNK_BYTES = 1 << 20
_MAX_QUEUED_CHUNKS = 8


class StandardInput:
    """The bytes that probing reads are recorded, and `rewind` replays them."""

    def __init__(self) -> None:
        self._chunks: SimpleQueue[bytes] = SimpleQueue()
        self._capacity = threading.Semaphore(_MAX_QUEUED_CHUNKS)
        self._pending: deque[memoryview] = deque()
        self._recorded: list[memoryview] | None = []
        self._is_exhausted = False
        threading.Thread(target=self._read_chunks, args=(sys.stdin.fileno(),), daemon=True).start()

    def read(self, size: int, /) -> bytes:
        """Block until there is data, and return at most `size` bytes; none at the end."""
        if not self._pending:
            if self._is_exhausted or not (data := self._chunks.get()):
                self._is_exhausted = True
                return b""
            self._capacity.release()
            self._pending.append(memoryview(data))
        chunk = self._pending.popleft()
        if len(chunk) > size:
            self._pending.appendleft(chunk[size:])
        if self._recorded is not None:
            self._recorded.append(chunk[:size])
        return bytes(chunk[:size])

    def rewind(self) -> None:
        """Return to the first byte, and stop recording."""
        assert self._recorded is not None, "standard input can be rewound only once"
        self._pending.extendleft(reversed(self._recorded))
        self._recorded = None

    def interrupt(self) -> None:
        """End the input, so that a `read` that is blocked in another thread returns."""
        self._chunks.put(b"")

    def _read_chunks(self, descriptor: int) -> None:
        try:
            while self._capacity.acquire() and (data := os.read(descriptor, _CHUNK_BYTES)):
                self._chunks.put(data)
        finally:
            self._chunks.put(b"")
