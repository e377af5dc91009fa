"""A half-open interval of a source's timeline."""

from dataclasses import dataclass
from fractions import Fraction

DEFAULT_FRAME_RATE = Fraction(24)


@dataclass(frozen=True)
class TimeRange:
    """From `start_seconds` up to, but excluding, `end_seconds` (None: unbounded). The source starts at zero."""

    start_seconds: Fraction = Fraction(0)
    end_seconds: Fraction | None = None

    def is_past_end(self, time_seconds: Fraction) -> bool:
        return self.end_seconds is not None and time_seconds >= self.end_seconds

    def contains_time(self, time_seconds: Fraction) -> bool:
        return time_seconds >= self.start_seconds and not self.is_past_end(time_seconds)

    def clip_interval(self, start_seconds: Fraction, end_seconds: Fraction) -> tuple[Fraction, Fraction] | None:
        """Return the start and end of the interval's intersection with this range, or None if it is empty."""
        start_seconds = max(start_seconds, self.start_seconds)
        end_seconds = end_seconds if self.end_seconds is None else min(end_seconds, self.end_seconds)
        return (start_seconds, end_seconds) if start_seconds < end_seconds else None
