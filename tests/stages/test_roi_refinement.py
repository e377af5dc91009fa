import cv2
import numpy as np
import pytest

from tests.helpers import compute_iou
from tests.stages.records import ZERO_FLOW, make_frames, make_keyframe_logits, mask_to_logits, run_stage
from vidsal_cli.models.protocols import Segmentation
from vidsal_cli.models.registry import InputSpec
from vidsal_cli.ops.image import resize
from vidsal_cli.stages.roi_refinement import RoiRefinementStage

FRAME_SIZE = (1280, 960)


class BrightnessSegmenter:
    """Marks bright pixels as foreground, and records its inputs."""

    input_spec, batch_size, thread_count = InputSpec(256, "affine"), 3, 1

    def __init__(self):
        self.inputs = []

    def predict_logits(self, images, flows):
        self.inputs += zip(images, flows, strict=True)
        return [Segmentation(2 * mask_to_logits(image[..., 0] / 255), {}) for image in images]


def make_triangle(seed, scale=0.2):
    corners = np.random.default_rng(seed).uniform(0, 1 - scale, 2) + np.array([(0, 0), (1, 0.2), (0.3, 1)]) * scale
    return cv2.fillPoly(np.zeros(FRAME_SIZE[::-1], np.uint8), [np.int32(corners * FRAME_SIZE)], 1)


def make_prediction(mask, coarse_mask, flow=ZERO_FLOW):
    (frame,) = make_frames([np.dstack([mask * np.uint8(255)] * 3)])
    return make_keyframe_logits(frame, resize(mask_to_logits(coarse_mask), (256, 256)), flow)


def compute_logits_iou(item, mask):
    return compute_iou(resize(item.logits, FRAME_SIZE) > 0, mask > 0)


@pytest.mark.parametrize("seed", range(6))
def test_roi_refinement_raises_iou_of_dilated_coarse_mask(seed):
    expected = make_triangle(seed)
    coarse = make_prediction(expected, cv2.dilate(expected, np.ones((31, 31), np.uint8)))
    (actual,) = run_stage(RoiRefinementStage(BrightnessSegmenter()), [coarse])
    assert compute_logits_iou(coarse, expected) < 0.7 and compute_logits_iou(actual, expected) > 0.9


def test_roi_refinement_crops_and_flips_flow_and_image_alike():
    mask, segmenter = make_triangle(0), BrightnessSegmenter()
    flow = resize(np.float32(mask), (160, 160))[..., None] * np.float32((1, 0))
    run_stage(RoiRefinementStage(segmenter), [make_prediction(mask, mask, flow)])
    ((image, cropped_flow),) = segmenter.inputs
    speed = resize(-cropped_flow[..., 0], (256, 256))
    assert compute_iou(speed > speed.max() / 2, image[..., 0] > 127) > 0.9


def test_roi_refinement_runs_only_on_small_foreground():
    masks = [make_triangle(0, 0.9), make_triangle(1), np.zeros(FRAME_SIZE[::-1], np.uint8), make_triangle(2)]
    inputs, segmenter = [make_prediction(mask, mask) for mask in masks], BrightnessSegmenter()
    actual = run_stage(RoiRefinementStage(segmenter), inputs)
    assert len(segmenter.inputs) == 2 and actual[0] is inputs[0] and actual[2] is inputs[2]
    assert min(compute_logits_iou(actual[index], masks[index]) for index in (1, 3)) > 0.9


def test_roi_refinement_leaves_no_seam():
    coarse = make_prediction(
        np.ones(FRAME_SIZE[::-1], np.uint8), cv2.circle(np.zeros((90, 160), np.uint8), (80, 45), 2, 1, -1)
    )
    (actual,) = run_stage(RoiRefinementStage(BrightnessSegmenter()), [coarse])
    assert np.ptp(actual.logits[110]) > 8 and np.abs(np.diff(actual.logits[110])).max() < 4


@pytest.mark.parametrize("seed", range(20))
def test_roi_refinement_accepts_any_frame_size(seed):
    rng = np.random.default_rng(seed)
    coarse_mask = np.zeros((64, 64), np.uint8)
    coarse_mask[tuple(rng.choice([0, 30, 63], 2))] = 1
    coarse = make_prediction(np.zeros(rng.integers(1, 2 + 3 * seed**2, 2), np.uint8), coarse_mask)
    (actual,) = run_stage(RoiRefinementStage(BrightnessSegmenter()), [coarse])
    assert np.isfinite(actual.logits).all()
