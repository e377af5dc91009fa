from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import make_moving_subject, make_texture
from tests.stages.records import make_frames
from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.stages.keyframe_selection import KeyframeConfig, select_keyframes

CONFIG = KeyframeConfig(min_rate=8, max_rate=40)


def make_pan(count):
    scene = make_texture(np.random.default_rng(0), 120, 160 + 3 * count)
    return [scene[:, left : left + 160] for left in range(0, 3 * count, 3)]


def list_groups(frames, config=CONFIG, look_ahead=6):
    """Return the indices of each keyframe, its reference frame and its skipped frames."""
    return [
        (group.frame.index, group.reference_frame.index, [frame.index for frame in group.skipped])
        for group in select_keyframes(config, frames, StreamExecutor(look_ahead))
    ]


@pytest.mark.parametrize(
    ("shots", "expected"), [([], []), ([0], [0]), ([0, 0, 0], [1, 0, 1]), ([0, 0, 1, 1, 2], [1, 0, 3, 2, 4])]
)
def test_reference_is_previous_keyframe_or_next_at_start_of_shot(shots, expected):
    frames = [replace(frame, shot=shot) for frame, shot in zip(make_frames(make_pan(5)), shots, strict=False)]
    assert [reference for _, reference, _ in list_groups(frames, None)] == expected


@pytest.mark.parametrize(
    ("look_ahead", "expected"), [(6, [(0, 2, [1]), (2, 0, []), (3, 2, [])]), (0, [(0, 0, [1]), (2, 0, [3])])]
)
def test_repeated_frames_are_skipped(look_ahead, expected):
    first, second = make_pan(2)
    assert list_groups(make_frames([first, first, second, second], 30), look_ahead=look_ahead) == expected


def test_last_frame_of_each_shot_is_keyframe():
    frames = [replace(frame, shot=frame.index // 3) for frame in make_frames(make_pan(1) * 6)]
    assert list_groups(frames) == [(0, 2, [1]), (2, 0, []), (3, 5, [4]), (5, 3, [])]


@pytest.mark.parametrize(("frame_rate", "stride"), [(24, 1), (30, 1), (80, 2), (240, 6)])
def test_fast_motion_gives_keyframes_up_to_max_rate(frame_rate, stride):
    actual = [group[0] for group in list_groups(make_frames(make_pan(24), frame_rate))]
    assert actual == [*range(0, 23, stride), 23]


@pytest.mark.parametrize("frame_rate", [24, 30])
def test_slow_motion_gives_keyframes_at_min_rate(frame_rate):
    *groups, last = list_groups(make_frames(make_moving_subject(frame_rate, step=1)[0], frame_rate))
    assert (len(groups), last[0]) == (8, frame_rate - 1)


def test_group_length_is_bounded_at_any_frame_rate():
    assert max(len(group[2]) for group in list_groups(make_frames(make_pan(1) * 100, 10_000))) == 29
