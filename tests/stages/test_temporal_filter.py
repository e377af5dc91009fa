from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import compute_iou, make_moving_subject
from tests.stages.records import make_frames, make_keyframe_logits, mask_to_logits, run_stage, upsample_frame
from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.flow.opencv import DisFlow
from vidsal_cli.ops.image import resize
from vidsal_cli.stages.interpolation import interpolate_frames
from vidsal_cli.stages.keyframe_selection import KeyframeConfig, select_keyframes
from vidsal_cli.stages.optical_flow import estimate_keyframe_flow
from vidsal_cli.stages.temporal_filter import TemporalFilterConfig, TemporalFilterStage
from vidsal_cli.stages.upsampling import upsample_bilinear
from vidsal_cli.structures.keyframes import KeyframeLogits

STATIC_REGION = np.s_[130:155, 5:40]


def make_exact_keyframes(steps):
    """Return keyframes with exact flow and logits, and their masks."""
    images, masks = make_moving_subject(len(steps), (160, 160), steps)
    keyframes = [
        make_keyframe_logits(frame, mask_to_logits(mask), mask[..., None] * np.float32((-step, 0)))
        for frame, mask, step in zip(make_frames(images), masks, steps, strict=True)
    ]
    return keyframes, masks


def filter_masks(keyframes, look_ahead=6):
    return [item.logits > 0 for item in run_stage(TemporalFilterStage(), keyframes, look_ahead)]


def compute_min_iou(actual, expected):
    return min(compute_iou(*pair) for pair in zip(actual, expected, strict=True))


def test_filter_repairs_dropout_and_false_positive_of_one_keyframe():
    keyframes, expected = make_exact_keyframes([2] * 7)
    keyframes[2].logits[:] = -30
    keyframes[4].logits[STATIC_REGION] = 30
    actual = filter_masks(keyframes)
    assert compute_min_iou(actual, expected) > 0.9
    assert not actual[4][STATIC_REGION].any()


def test_stride_halves_the_logits_and_keeps_the_object_aligned():
    keyframes, expected = make_exact_keyframes([2, 4, 6, 2])
    actual = run_stage(TemporalFilterStage(config=TemporalFilterConfig(stride=2)), keyframes)
    assert {item.logits.shape for item in actual} == {(80, 80)}
    assert compute_min_iou([resize(item.logits, (160, 160)) > 0 for item in actual], expected) > 0.96


@pytest.mark.parametrize("look_ahead", [0, 6])
def test_filter_keeps_fast_object_without_trail_when_flow_misses_it(look_ahead):
    keyframes, expected = make_exact_keyframes([14] * 4)
    for item in keyframes:
        item.keyframe.flow[:] = 0
    assert compute_min_iou(filter_masks(keyframes, look_ahead), expected) > 0.93


def test_filter_keeps_static_object_next_to_moving_one():
    keyframes, _ = make_exact_keyframes([2] * 8)
    for item in keyframes:
        item.logits[STATIC_REGION] = 1
    assert all(mask[133:152, 8:37].all() for mask in filter_masks(keyframes))


def test_filter_keeps_confident_values_saturated_in_8_bits():
    keyframes, _ = make_exact_keyframes([0] * 3)
    for item in keyframes:
        item.logits[:] *= 5
    actual = run_stage(TemporalFilterStage(), keyframes)[1]
    assert np.unique(upsample_frame(upsample_bilinear, actual.frame, actual.logits)).tolist() == [0, 255]


def test_filter_does_not_cross_cut():
    keyframes, _ = make_exact_keyframes([0] * 3)
    keyframes[2] = make_keyframe_logits(keyframes[2].frame, np.full((160, 160), -1, np.float32), shot=1)
    assert [mask.any() for mask in filter_masks(keyframes)] == [True, True, False]


def test_filter_accepts_logits_of_different_sizes():
    keyframes, expected = make_exact_keyframes([2] * 3)
    keyframes[0] = replace(keyframes[0], logits=keyframes[0].logits[::2, ::2])
    assert compute_min_iou(filter_masks(keyframes)[1:], expected[1:]) > 0.95


@pytest.mark.parametrize("look_ahead", [0, 6])
@pytest.mark.parametrize("frame_rate", [2, 6, 10, 25, 30, 60])
@pytest.mark.parametrize("sign", [1, -1])
def test_contradicted_evidence_is_gone_within_quarter_second_in_static_scene(look_ahead, frame_rate, sign):
    """The network predicts a confident value until `change_index`, and then barely the opposite."""
    frames = make_frames(make_moving_subject(1, (64, 48))[0] * (frame_rate + 4), frame_rate)
    executor = StreamExecutor(look_ahead)
    for change_index in range(frame_rate // 4 + 1, frame_rate // 4 + 5):
        keyframes = estimate_keyframe_flow(DisFlow(), select_keyframes(KeyframeConfig(), frames, executor), executor)
        predictions = (
            KeyframeLogits(
                item, np.full((16, 16), sign * (50 if item.frame.index < change_index else -0.5), np.float32)
            )
            for item in keyframes
        )
        for item in interpolate_frames(TemporalFilterStage()(predictions, executor), executor):
            if item.frame.index - change_index >= frame_rate / 4:
                assert (sign * item.logits < 0).all()
