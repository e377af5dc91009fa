"""Accuracy of the bundled models on photographs, with default settings."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.helpers import compute_iou, read_image_array
from vidsal_cli import detect, load_model
from vidsal_cli.evaluation.metrics import compute_boundary_f

FIXTURES = Path(__file__).parent / "fixtures" / "accuracy"
IGNORED_LABEL = 128
load_cached_model = cache(load_model)


def read_photograph(name):
    return read_image_array(FIXTURES / f"{name}.jpg"), read_image_array(FIXTURES / f"{name}.png")


def score_detection(detection, labels):
    """Return J and boundary F."""
    actual, expected = (detection.saliency > 0.5) & (labels != IGNORED_LABEL), labels == 255
    return compute_iou(actual, expected), compute_boundary_f(actual, expected)


def make_panning_clip(frame_count):
    image, labels = read_photograph("astronaut")
    windows = [np.s_[2 * index : 2 * index + 360, 5 * index : 5 * index + 440] for index in range(frame_count)]
    return [image[window].copy() for window in windows], [labels[window] for window in windows]


def make_small_subject_clip(frame_count):
    """The astronaut at a quarter of the frame's height, moving over the defocused background of the cat."""
    image, labels = (
        cv2.resize(array, (96, 96), interpolation=cv2.INTER_AREA) for array in read_photograph("astronaut")
    )
    background = cv2.resize(read_photograph("chelsea")[0][100:250, 375:], (512, 384))
    frames, masks = [background.copy() for _ in range(frame_count)], np.zeros((frame_count, 384, 512), np.uint8)
    for index, (frame, mask) in enumerate(zip(frames, masks, strict=True)):
        region = np.s_[150:246, 120 + 6 * index : 216 + 6 * index]
        frame[region][labels > 191], mask[region][labels > 191] = image[labels > 191], 255
    return frames, masks


CASES = {
    "astronaut": lambda: [[array] for array in read_photograph("astronaut")],
    "chelsea": lambda: [[array] for array in read_photograph("chelsea")],
    "panning": lambda: make_panning_clip(6),
    "small_subject": lambda: make_small_subject_clip(6),
}


def score_worst_frame(model, case):
    frames, labels = CASES[case]()
    detections = detect(frames, load_cached_model(model, "cpu"))
    return np.min([score_detection(*pair) for pair in zip(detections, labels, strict=True)], 0)


@pytest.mark.parametrize(
    ("model", "case", "min_iou", "min_boundary_f"),
    [
        ("fast", "astronaut", 0.94, 0.8),
        ("fast", "panning", 0.94, 0.8),
        ("fast", "small_subject", 0.9, 0.9),
        ("large", "astronaut", 0.97, 0.92),
        ("large", "chelsea", 0.94, 0.65),
        ("large", "small_subject", 0.92, 0.95),
    ],
)
def test_worst_frame_meets_accuracy_threshold(model, case, min_iou, min_boundary_f):
    iou, boundary_f = score_worst_frame(model, case)
    assert iou >= min_iou
    assert boundary_f >= min_boundary_f
