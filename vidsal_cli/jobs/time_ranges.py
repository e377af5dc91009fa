"""Reading a wider time range than is written, so that a preview equals the frame of the full render."""

from collections.abc import Callable, Generator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

from vidsal_cli.jobs.config import JobConfig
from vidsal_cli.media.directories import is_image_file
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.time_range import TimeRange


def get_preview_range(config: JobConfig, context_seconds: Fraction | None) -> TimeRange:
    """Return `config.time_range` with the frames that precede it by up to `context_seconds`, and with no end.

    None selects the whole source. So do object ids, the main object, the crop window and a background video, which
    depend on every earlier frame.
    """
    background = config.render.background
    has_background_video = isinstance(background, Path) and not is_image_file(background)
    is_stateful = config.postprocess.selects_objects or config.render.render in ("objects", "reframe")
    if context_seconds is None or is_stateful or has_background_video:
        return TimeRange()
    return TimeRange(max(config.time_range.start_seconds - context_seconds, Fraction(0)))


def trim_stream[Item](
    items: Generator[Item], get_frame: Callable[[Item], Frame], time_range: TimeRange
) -> Generator[Item]:
    """Yield the items whose frame is in `time_range`. Closing the generator closes `items`."""
    with closing(items):
        for item in items:
            time_seconds = get_frame(item).time_seconds
            if time_range.is_past_end(time_seconds):
                return
            if time_seconds >= time_range.start_seconds:
                yield item
