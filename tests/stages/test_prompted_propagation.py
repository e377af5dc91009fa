"""`Prompt` and `propagate_prompt`, with a fake propagator."""

import io
import weakref
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import compute_iou
from tests.stages.fake_propagator import EMPTY_MASK, FRAME_RATE, FakePropagator, draw_disc, render_frames
from vidsal_cli import UsageError
from vidsal_cli.models.sam2_spec import SAM2_MAX_MEMORY_AGE
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.stages.propagation.disk_stack import DiskStack
from vidsal_cli.stages.propagation.prompted import propagate_prompt
from vidsal_cli.structures.prompt import Prompt

CONFIG = PropagationConfig(input_size=256)
BALLS = [draw_disc(30 + 6 * index, 30, radius=14) for index in range(12)]
PLAYER = draw_disc(100, 85, radius=30)
MIN_IOU = 0.8


def get_time(index):
    return Fraction(index, FRAME_RATE)


def create_click(index):
    return Prompt(points=((30 + 6 * index, 30),), time_seconds=get_time(index))


def predict_masks(prompt, mask=None, shots=(0,) * 12, start=0, end=12, is_rereadable=True, propagator=None):
    def read_source():
        frames = render_frames([ball, PLAYER] for ball in BALLS)
        return (replace(frame, shot=shot) for frame, shot in zip(frames, shots, strict=True))

    frames = islice(read_source(), start, end)
    outputs = propagate_prompt(
        frames, read_source if is_rereadable else None, prompt, mask, propagator or FakePropagator(), CONFIG
    )
    return {frame.index: logits > 0 for frame, logits in outputs}


@pytest.mark.parametrize("prompt", [*map(create_click, (0, 5, 11)), Prompt(box=(16, 16, 45, 45))])
def test_prompt_selects_one_object_in_both_directions(prompt):
    actual = predict_masks(prompt)
    assert list(actual) == list(range(12)) and min(map(compute_iou, actual.values(), BALLS, strict=True)) > MIN_IOU


def test_mask_prompt_is_returned_exactly_on_its_frame():
    actual = predict_masks(Prompt(mask=Path("mask.png"), time_seconds=get_time(3)), BALLS[3])
    assert np.array_equal(actual[3], BALLS[3]) and compute_iou(actual[11], BALLS[11]) > MIN_IOU


def test_other_shots_are_empty():
    actual = predict_masks(create_click(5), shots=[0] * 3 + [1] * 5 + [2] * 4)
    assert [index for index, mask in actual.items() if mask.any()] == [3, 4, 5, 6, 7]


@pytest.mark.parametrize(("start", "end"), [(1, 3), (4, 8), (9, 10)])
def test_time_range_gives_same_masks_as_whole_clip(start, end):
    expected, actual = predict_masks(create_click(5)), predict_masks(create_click(5), start=start, end=end)
    assert list(actual) == list(range(start, end))
    assert all(np.array_equal(mask, expected[index]) for index, mask in actual.items())


def test_frames_outside_time_range_and_prompt_are_not_encoded():
    propagator = FakePropagator()
    predict_masks(Prompt(mask=Path("m"), time_seconds=get_time(5)), BALLS[5], start=4, end=7, propagator=propagator)
    assert len(propagator.input_sizes) <= 2 * 3 - 1


def test_single_pass_source_accepts_only_its_first_frame():
    expected = predict_masks(create_click(0), shots=[0] * 8 + [1] * 4)
    actual = predict_masks(create_click(0), shots=[0] * 8 + [1] * 4, is_rereadable=False)
    assert np.array_equal(list(actual.values()), list(expected.values()))
    with pytest.raises(UsageError, match="read twice"):
        predict_masks(create_click(1), is_rereadable=False)


def test_prompt_time_within_last_frame_selects_it():
    actual = predict_masks(replace(create_click(11), time_seconds=get_time(12) - Fraction(1, 1000)))
    assert min(map(compute_iou, actual.values(), BALLS, strict=True)) > MIN_IOU


def test_memory_is_flat_for_late_prompt():
    propagator, live_frames, counts = FakePropagator(), weakref.WeakValueDictionary(), []

    def read_source():
        for frame in render_frames([PLAYER] for _ in range(80)):
            live_frames[id(frame)] = frame
            counts.append((len(live_frames), len(propagator.live_memories)))
            yield frame

    prompt = Prompt(points=((100, 85),), time_seconds=get_time(60))
    outputs = propagate_prompt(read_source(), read_source, prompt, None, propagator, CONFIG)
    assert sum(compute_iou(logits > 0, PLAYER) > MIN_IOU for _, logits in outputs) == 80
    frame_count, memory_count = np.max(counts, 0)
    assert frame_count < 10 and memory_count <= SAM2_MAX_MEMORY_AGE + 3


@pytest.mark.parametrize(
    ("prompt", "mask", "expected_message"),
    [
        (Prompt(points=((200, 5),)), None, "`points` 200,5 is outside the 200×120 frame"),
        (Prompt(points=((5, 5),), exclude_points=((5, -1),)), None, "`exclude_points` 5,-1 is outside"),
        (Prompt(box=(0, 0, 200, 121)), None, "`box` 0,0,200,121 is outside"),
        (create_click(12), None, "1 s is outside the clip, which ends at 1 s"),
        (Prompt(points=((190, 5),)), None, "selects no object"),
        (Prompt(mask=Path("m.png")), np.ones((60, 100), bool), "m.png is 100×60, but the frame is 200×120"),
        (Prompt(mask=Path("m.png")), EMPTY_MASK, "no foreground"),
    ],
)
def test_prompt_that_does_not_fit_clip_raises(prompt, mask, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        predict_masks(prompt, mask)


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({}, "needs `points`"),
        ({"exclude_points": ((1, 1),)}, "needs `points`"),
        ({"points": ((1, 1),), "mask": Path("m.png")}, "cannot be combined"),
        ({"points": (1, 1)}, "2 finite numbers"),
        ({"points": ((1, float("nan")),)}, "2 finite numbers"),
        ({"box": (1, 2, 3)}, "4 finite numbers"),
        ({"box": (5, 2, 5, 9)}, "left < right"),
        ({"points": ((1, 1),), "time_seconds": Fraction(-1)}, "at least 0"),
    ],
)
def test_invalid_prompt_raises_on_construction(fields, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        Prompt(**fields)


@pytest.mark.parametrize("seed", range(3))
def test_disk_stack_behaves_as_list_and_releases_space(seed):
    rng, file = np.random.default_rng(seed), io.BytesIO()
    stack, expected = DiskStack(file), []
    for is_push in [*(rng.random(40) < 0.6), *[False] * 40]:
        assert bool(stack) == bool(expected)
        if is_push:
            expected.append(rng.random(rng.integers(50)))
            stack.push_record(values=expected[-1])
        elif expected:
            assert np.array_equal(stack.pop_record()["values"], expected.pop())
    assert not file.getvalue()
