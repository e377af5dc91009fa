"""Selecting the frames that the network sees, and the reference frame of each."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby

import cv2

from vidsal_cli.core.limits import MAX_KEYFRAME_GROUP_LENGTH
from vidsal_cli.core.streams import StreamExecutor, close_iterator
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.keyframes import FrameGroup


@dataclass(frozen=True)
class KeyframeConfig:
    min_rate: int = 8
    """Per second. These keyframes lie on a fixed grid of source time, so no choice depends on earlier grid cells."""
    max_rate: int = 40
    """Per second. At shorter intervals, the flow is too small for the network to use."""
    min_mean_change: float = 6
    """The mean absolute change of the thumbnail since the last keyframe, in 8-bit levels, that adds a keyframe."""

    @property
    def max_interval_seconds(self) -> Fraction:
        return Fraction(1, self.min_rate)


def select_keyframes(
    config: KeyframeConfig | None, frames: Iterable[Frame], executor: StreamExecutor
) -> Generator[FrameGroup]:
    """Group `frames` under keyframes. With no `config`, every frame is one.

    A shot's first and last frames are keyframes, as warping from one side alone loses fast limbs. With `look_ahead=0`,
    a group is yielded before any later frame is read, so the last frame is not known, a shot's first frame is its own
    reference, and `skipped` must be consumed before the next group is requested.
    """
    latest: Frame | None = None

    def get_keyframe_index(frame: Frame) -> int:
        nonlocal latest
        if not config or not latest or frame.shot != latest.shot or _is_keyframe(frame, latest, config):
            latest = frame
        return latest.index

    previous: Frame | None = None
    try:
        for _, group in groupby(frames, get_keyframe_index):
            members = iter(group)
            keyframe, skipped = next(members), tuple(members) if executor.look_ahead else members
            # Reading a group to its end has advanced `latest` to the next keyframe, if there is one.
            following = latest if latest and latest is not keyframe and latest.shot == keyframe.shot else None
            last = None
            if not following and isinstance(skipped, tuple) and skipped:
                skipped, last = skipped[:-1], skipped[-1]
            reference = previous if previous and previous.shot == keyframe.shot else following or last or keyframe
            yield FrameGroup(keyframe, reference, skipped)
            if last:
                yield FrameGroup(last, keyframe)
            previous = keyframe
    finally:
        close_iterator(frames)


def _is_keyframe(frame: Frame, previous_keyframe: Frame, config: KeyframeConfig) -> bool:
    if frame.time_seconds * config.min_rate // 1 != previous_keyframe.time_seconds * config.min_rate // 1:
        return True
    if frame.index - previous_keyframe.index >= MAX_KEYFRAME_GROUP_LENGTH:
        return True
    if (frame.time_seconds - previous_keyframe.time_seconds) * config.max_rate < 1:
        return False
    return bool(cv2.absdiff(frame.thumbnail, previous_keyframe.thumbnail).mean() > config.min_mean_change)
