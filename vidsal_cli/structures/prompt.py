"""A user's selection of the object to segment."""

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from pathlib import Path

from vidsal_cli.core.errors import UsageError

type Point = tuple[float, float]
"""X, then y, in display pixels from the top left corner."""


@dataclass(frozen=True)
class Prompt:
    """Points, a box or both, or else a mask. Together they select one object."""

    points: tuple[Point, ...] = ()
    exclude_points: tuple[Point, ...] = ()
    box: tuple[float, float, float, float] | None = None
    """Left, top, right and bottom, in display pixels. Right and bottom are exclusive."""
    mask: Path | None = None
    """An image file of the frame's size."""
    time_seconds: Fraction | None = None
    """Selects the first frame at or after this time, as `TimeRange.start` does. None selects the first frame."""

    def __post_init__(self) -> None:
        if self.mask and (self.points or self.exclude_points or self.box):
            raise UsageError("`prompt_mask` cannot be combined with `points`, `exclude_points` or `box`")
        if not (self.mask or self.points or self.box):
            raise UsageError("a prompt needs `points`, `box` or `prompt_mask`")
        for name, point in self._list_named_points():
            _validate_coordinates(name, point, 2)
        if self.box is not None:
            _validate_coordinates("box", self.box, 4)
            left, top, right, bottom = self.box
            if right <= left or bottom <= top:
                raise UsageError(f"`box` {_format_coordinates(self.box)} needs left < right and top < bottom")
        if self.time_seconds is not None and self.time_seconds < 0:
            raise UsageError(f"`prompt_time` must be at least 0, not {float(self.time_seconds):g}")

    def validate_frame_size(self, frame_size: tuple[int, int]) -> None:
        """Raise `UsageError` unless every coordinate is inside a frame of (width, height) pixels."""
        width, height = frame_size
        suffix = f"is outside the {width}×{height} frame"
        for name, (x, y) in self._list_named_points():
            if not (0 <= x < width and 0 <= y < height):
                raise UsageError(f"`{name}` {_format_coordinates((x, y))} {suffix}")
        if self.box and (min(self.box) < 0 or self.box[2] > width or self.box[3] > height):
            raise UsageError(f"`box` {_format_coordinates(self.box)} {suffix}")

    def _list_named_points(self) -> list[tuple[str, Point]]:
        return [("points", each) for each in self.points] + [("exclude_points", each) for each in self.exclude_points]


def _validate_coordinates(name: str, values: object, count: int) -> None:
    is_sequence = isinstance(values, tuple | list) and len(values) == count
    if not (is_sequence and all(isinstance(each, Real) and math.isfinite(each) for each in values)):  # type: ignore[attr-defined]
        raise UsageError(f"`{name}` needs {count} finite numbers, not {values!r}")


def _format_coordinates(values: tuple[float, ...]) -> str:
    return ",".join(f"{each:g}" for each in values)
