"""`PropagationStage`, with a fake propagator. Durations and counts are derived from the config."""

from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import compute_iou
from tests.stages.fake_propagator import EMPTY_MASK, FRAME_RATE, FRAME_SIZE, FakePropagator, draw_disc, render_frames
from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.ops.image import resize
from vidsal_cli.stages.propagation import PropagationStage
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.stages.propagation.proposals import find_proposals
from vidsal_cli.structures.keyframes import Keyframe, KeyframeLogits

CONFIG = PropagationConfig(input_size=256, window_seconds=2, max_track_count=3)
WINDOW_LENGTH = round(CONFIG.window_seconds * FRAME_RATE)
MIN_IOU = 0.85
ZERO_FLOW = np.zeros((160, 160, 2), np.float32)


def make_keyframes(object_masks, salient_masks):
    for frame, mask in zip(render_frames(object_masks), salient_masks, strict=True):
        yield KeyframeLogits(Keyframe(frame, ZERO_FLOW, frame.index - 1), np.float32(mask * 12 - 6))


def run_stage(keyframes, propagator=None, config=CONFIG):
    return PropagationStage(propagator or FakePropagator(), config)((each for each in keyframes), StreamExecutor(6))


def predict_masks(object_masks, salient_masks, propagator=None):
    return [each.logits > 0 for each in run_stage(make_keyframes(object_masks, salient_masks), propagator)]


def compute_min_iou(actual, expected):
    return min(map(compute_iou, actual, expected, strict=True))


def get_label(keyframe, x, y=60):
    height, width = keyframe.object_labels.shape
    return keyframe.object_labels[y * height // FRAME_SIZE[1], x * width // FRAME_SIZE[0]]


def test_track_fills_saliency_gaps_across_windows():
    expected = [draw_disc(100 + 60 * np.sin(index / 9)) for index in range(3 * WINDOW_LENGTH)]
    salient = [EMPTY_MASK if index % WINDOW_LENGTH < 5 else mask for index, mask in enumerate(expected)]
    assert compute_min_iou(predict_masks([[mask] for mask in expected], salient), expected) > MIN_IOU


def test_object_that_leaves_and_returns_is_tracked_again():
    expected = [draw_disc(40)] * 10 + [EMPTY_MASK] * 2 * WINDOW_LENGTH + [draw_disc(160)] * 10
    actual = predict_masks([[mask] for mask in expected], expected)
    assert [mask.any() for mask in actual] == [mask.any() for mask in expected]
    assert compute_iou(actual[-1], expected[-1]) > MIN_IOU


@pytest.mark.parametrize("salient_count", [WINDOW_LENGTH + offset for offset in (0, 3, 6, 9)])
def test_track_ends_within_a_window_after_saliency_ends(salient_count):
    salient = [draw_disc(50)] * salient_count + [EMPTY_MASK] * (WINDOW_LENGTH + 2)
    actual = predict_masks([[draw_disc(50)]] * len(salient), salient)
    assert all(mask.any() for mask in actual[: salient_count - 1]) and not actual[-1].any()


def test_transient_distractor_never_appears():
    salient = [draw_disc(50) | (draw_disc(150) & (10 <= index < 14)) for index in range(30)]
    actual = predict_masks([[draw_disc(50), draw_disc(150)]] * 30, salient)
    assert not np.any(actual, 0)[draw_disc(150)].any()


def test_transient_false_positive_leaves_empty_scene_empty():
    salient = [draw_disc(50) & (8 <= index < 11) for index in range(20)]
    assert not np.any(predict_masks([[draw_disc(50)]] * 20, salient))


def test_small_over_segmentation_beside_track_is_removed():
    subject, neighbor = draw_disc(50, radius=24), draw_disc(76, radius=9) & ~draw_disc(50, radius=26)
    actual = predict_masks([[subject, neighbor]] * 10, [subject | draw_disc(76, radius=9)] * 10)
    assert np.any(actual, 0)[neighbor].mean() < 0.1 and np.all(actual, 0)[subject].mean() > 0.95


def test_conditioning_mask_keeps_confident_part_that_box_prompt_omits():
    class RecordingPropagator(FakePropagator):
        def encode_memory(self, embedding, logits, object_pointer):
            coverages.append((resize(logits, embedding.shape) > 0)[embedding == 200].mean())
            return super().encode_memory(embedding, logits, object_pointer)

    coverages, body, plate = [], draw_disc(50, radius=24), draw_disc(78, radius=9)
    predict_masks([[body, plate]], [body | plate], RecordingPropagator())
    assert coverages[0] > 0.8


def test_objects_beyond_max_track_count_keep_saliency_at_bounded_cost():
    discs, propagator = [draw_disc(20 + 40 * index) for index in range(5)], FakePropagator()
    expected = [np.any(discs, 0)] * 12
    assert compute_min_iou(predict_masks([discs] * 12, expected, propagator), expected) > MIN_IOU
    assert len(propagator.input_sizes) <= CONFIG.max_track_count * (12 + CONFIG.candidate_count)


def test_large_missed_region_gets_a_track_though_it_adjoins_another():
    first, second = draw_disc(70, radius=20), draw_disc(104, radius=19)
    actual = list(run_stage(make_keyframes([[first, second]] * 10, [first | second] * 10)))
    assert min(compute_iou(each.logits > 0, first | second) for each in actual) > MIN_IOU
    assert {get_label(actual[0], 70), get_label(actual[0], 104)} == {1, 2}


def test_object_labels_persist_when_objects_cross():
    positions = [(30 + 4 * index, 170 - 4 * index) for index in range(36)]
    objects = [[draw_disc(first, 45), draw_disc(second, 72)] for first, second in positions]
    actual = run_stage(make_keyframes(objects, [np.any(masks, 0) for masks in objects]))
    labels = {(get_label(each, x[0], 45), get_label(each, x[1], 72)) for each, x in zip(actual, positions, strict=True)}
    assert labels in ({(1, 2)}, {(2, 1)})


def test_single_image_is_encoded_once():
    propagator = FakePropagator()
    (actual,) = predict_masks([[draw_disc(50)]], [draw_disc(50)], propagator)
    assert compute_iou(actual, draw_disc(50)) > MIN_IOU and propagator.input_sizes == [CONFIG.input_size]


def test_object_that_jumps_out_of_its_crop_is_found():
    expected = [draw_disc(x) for x in (30, 30, 170, 170, 150, 30, 50, 70)]
    salient = [*expected[:2], EMPTY_MASK, *expected[3:]]
    assert compute_min_iou(predict_masks([[mask] for mask in expected], salient), expected) > MIN_IOU


def test_tracks_end_at_cuts_and_ids_are_not_reused():
    keyframes = [
        replace(each, keyframe=replace(each.keyframe, frame=replace(each.frame, shot=shot)))
        for each, shot in zip(
            make_keyframes([[draw_disc(50)]] * 6, [draw_disc(50)] * 3 + [EMPTY_MASK] + [draw_disc(50)] * 2),
            [0, 0, 0, 1, 2, 2],
            strict=True,
        )
    ]
    actual = list(run_stage(keyframes))
    assert [get_label(each, 50) for each in actual] == [1, 1, 1, 0, 2, 2] and actual[3].logits.max() < 0


def test_memory_bank_is_bounded_in_long_shot():
    propagator, masks = FakePropagator(), [draw_disc(50)] * 5 * WINDOW_LENGTH
    outputs = run_stage(make_keyframes([[mask] for mask in masks], masks), propagator)
    assert max(len(propagator.live_memories) for _ in outputs) <= WINDOW_LENGTH + 1 + CONFIG.candidate_count


def test_skipped_frames_count_towards_max_buffered_frames():
    read_indices = []
    keyframes = (
        read_indices.append(each.frame.index)
        or replace(each, keyframe=replace(each.keyframe, skipped=(each.frame,) * 9))
        for each in make_keyframes([[draw_disc(50)]] * 20, [draw_disc(50)] * 20)
    )
    outputs = run_stage(keyframes, config=replace(CONFIG, max_buffered_frames=60))
    indices, delays = zip(*((each.frame.index, read_indices[-1] - each.frame.index) for each in outputs), strict=True)
    assert indices == tuple(range(20)) and max(delays) == 6


@pytest.mark.parametrize("seed", range(5))
def test_find_proposals_partitions_salient_pixels(seed):
    rng = np.random.default_rng(seed)
    salient = [resize(rng.random((6, 6), np.float32), (48, 48)) > 0.7 for _ in range(6)]
    proposals = find_proposals(salient, [np.zeros((48, 48), bool)] * 6)
    for position, expected in enumerate(salient):
        coverage = sum(each.regions[position].mask for each in proposals if position in each.regions)
        assert np.array_equal(coverage, expected)
    assert sum(each.score for each in proposals) == pytest.approx(1)
