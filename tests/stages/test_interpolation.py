from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import compute_iou, make_moving_subject
from tests.stages.records import make_frames, make_keyframe_logits, mask_to_logits, run_stage
from vidsal_cli.stages.interpolation import interpolate_frames


def make_two_keyframes(steps, next_shot=0):
    """Return the first and last frames as keyframes with exact logits, and the masks of all frames."""
    images, masks = make_moving_subject(len(steps), (160, 160), steps)
    first, *skipped, last = make_frames(images)
    flow = masks[-1][..., None] * np.float32((-sum(steps[1:]), 0))
    keyframes = [
        make_keyframe_logits(first, mask_to_logits(masks[0]), skipped=skipped),
        make_keyframe_logits(last, mask_to_logits(masks[-1]), flow, shot=next_shot),
    ]
    return keyframes, masks


def interpolate_masks(keyframes, look_ahead=6):
    return [item.logits > 0 for item in run_stage(interpolate_frames, keyframes, look_ahead)]


@pytest.mark.parametrize("look_ahead", [0, 6])
def test_interpolation_follows_moving_object(look_ahead):
    keyframes, expected = make_two_keyframes([3] * 5)
    actual = interpolate_masks(keyframes, look_ahead)
    assert compute_iou(expected[0], expected[3]) < 0.8
    assert min(compute_iou(*pair) for pair in zip(actual, expected, strict=True)) > 0.9


@pytest.mark.parametrize("labeled_indices", [(0,), (1,), (0, 1)])
def test_object_labels_follow_moving_object(labeled_indices):
    keyframes, expected = make_two_keyframes([3] * 5)
    keyframes = [
        replace(each, object_labels=np.int32(each.logits > 0) * 70_000 * (index in labeled_indices))
        for index, each in enumerate(keyframes)
    ]
    for item, mask in zip(list(run_stage(interpolate_frames, keyframes, 6))[1:-1], expected[1:-1], strict=True):
        assert set(np.unique(item.object_labels)) == {0, 70_000} and compute_iou(item.object_labels > 0, mask) > 0.88


def test_interpolation_weights_nearer_keyframe_more():
    keyframes, expected = make_two_keyframes([2] * 5)
    keyframes[0].logits[:] = -6
    actual = interpolate_masks(keyframes)
    assert actual[1][expected[1]].mean() < 0.1
    assert compute_iou(actual[3], expected[3]) > 0.8


def test_interpolation_keeps_mask_of_repeated_frame_when_next_keyframe_has_moved():
    keyframes, expected = make_two_keyframes([2, 0, 0, 0, 30])
    assert min(compute_iou(*pair) for pair in zip(interpolate_masks(keyframes), expected, strict=True)) > 0.97


def test_interpolation_ignores_keyframe_of_next_shot():
    keyframes, expected = make_two_keyframes([2, 0, 0, 0, 0], next_shot=1)
    keyframes[1].logits[:] *= -1
    assert (interpolate_masks(keyframes)[3] == expected[3]).all()
