"""Collecting FFmpeg's log, which is the only report of most truncation and of errors that a decoder conceals."""

import logging
import re
from collections.abc import Iterable

import av.logging

_WARNING_OF_LOSS = re.compile(
    r"[Tt]runcat(ed|ing) packet|[Cc]orrupt|edit unit sync lost"
    r"|undecodable NALU: ([12]?\d|3[01])\b"  # HEVC's NAL unit types below 32 hold image data.
)

# Logged as errors for intact files that common cameras and editors write.
_HARMLESS = re.compile(
    "timescale not set|chapter track|unable to decode APP fields|SEI type|mmco: unref short failure"
    "|number of reference frames|Missing key frame while searching|non monotonically increasing dts"
    "|co located POCs unavailable|Invalid mvhd time scale|Invalid frame dimensions 0x0"
)

LogEntry = tuple[int, str, str]
"""FFmpeg's level, the component's name and the message."""


def capture_log() -> av.logging.Capture:
    """Return a context manager that collects the calling thread's warnings and errors in a list of `LogEntry`."""
    return av.logging.Capture(local=True)


def find_data_loss(entries: Iterable[LogEntry]) -> str | None:
    """Return the first message that reports missing or corrupt data, on one line."""
    for level, _, message in entries:
        if (level <= av.logging.ERROR or _WARNING_OF_LOSS.search(message)) and not _HARMLESS.search(message):
            return " ".join(message.split()).rstrip(".")
    return None


def describe_error(error: av.FFmpegError, entries: Iterable[LogEntry] = ()) -> str:
    """Prefer the logged cause to the generic text of the error code."""
    return find_data_loss(entries) or error.strerror or type(error).__name__


class WorkerLog(logging.Handler):
    """The first data loss that the worker threads of a decoder log, between construction and `close`.

    FFmpeg identifies them by codec name only. While several decoders of one codec run, a message is attributed to
    none of them; exceptions and frame flags still are.
    """

    def __init__(self, codec_name: str) -> None:
        super().__init__()
        self.first_error: str | None = None
        self._logger = logging.getLogger(f"libav.{codec_name}")
        self._logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if sum(isinstance(handler, WorkerLog) for handler in self._logger.handlers) == 1:
            level = av.logging.ERROR if record.levelno >= logging.ERROR else av.logging.WARNING
            self.first_error = self.first_error or find_data_loss([(level, record.name, record.getMessage())])

    def close(self) -> None:
        self._logger.removeHandler(self)
        super().close()


av.logging.set_level(av.logging.WARNING)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").addHandler(logging.NullHandler())
logging.getLogger("libav").propagate = False
