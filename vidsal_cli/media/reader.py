"""The interface of every source of frames."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from fractions import Fraction
from pathlib import Path

from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.time_range import TimeRange


class FrameReader(ABC):
    path: Path
    files: list[Path]
    """Every file that it reads."""
    time_range: TimeRange
    frame_rate: Fraction
    """Nominal, in frames per second: each frame has its own timestamp."""
    time_base: Fraction
    """The resolution of the timestamps, in seconds."""
    expected_frame_count: int | None
    """An estimate, for progress reports."""
    decode_error: str | None = None
    """After reading: what was lost to truncation or corruption."""
    keeps_high_depth = False
    """Set before reading to fill `Frame.high_depth_pixels` from an SDR source of more than 8 bits."""
    keeps_hdr = False
    """Likewise for an HDR source."""

    @abstractmethod
    def frames(self) -> Generator[Frame]: ...

    def interrupt(self) -> None:  # noqa: B027 (only standard input blocks)
        """Make a read that is blocked in another thread return."""
