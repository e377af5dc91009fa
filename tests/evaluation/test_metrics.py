"""The histogram-based metrics against their per-pixel definitions."""

import cv2
import numpy as np
import pytest

from vidsal_cli.evaluation.metrics import compute_boundary_f, score_frame


def make_smooth_field(rng, shape):
    return cv2.normalize(cv2.GaussianBlur(rng.random(shape), (0, 0), 4), None, 0, 1, cv2.NORM_MINMAX)


def compute_s_measure(prediction, ground_truth):
    def compute_object_similarity(values):
        return 2 * values.mean() / (values.mean() ** 2 + 1 + values.std(ddof=1))

    def compute_region_similarity(a, b):
        numerator, denominator = (
            4 * a.mean() * b.mean() * np.cov(a.ravel(), b.ravel())[0, 1],
            a.mean() ** 2 + b.mean() ** 2,
        )
        return numerator / (denominator * (a.var(ddof=1) + b.var(ddof=1)))

    y, x = np.argwhere(ground_truth).mean(0).round().astype(int) + 1
    parts = (np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:])
    regions = sum(
        compute_region_similarity(prediction[part], ground_truth[part]) * ground_truth[part].size / ground_truth.size
        for part in parts
    )
    return max(
        0,
        (
            ground_truth.mean() * compute_object_similarity(prediction[ground_truth])
            + (1 - ground_truth.mean()) * compute_object_similarity(1 - prediction[~ground_truth])
            + regions
        )
        / 2,
    )


@pytest.mark.parametrize("seed", range(12))
def test_score_frame_matches_per_pixel_definitions(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(30, 90, 2))
    field = make_smooth_field(rng, shape)
    ground_truth, saliency_map = field > 0.6, (20 + 150 * field + 60 * make_smooth_field(rng, shape)).astype(np.uint8)
    prediction = (saliency_map / 255 - saliency_map.min() / 255) / (saliency_map.max() / 255 - saliency_map.min() / 255)
    scores, threshold = score_frame(saliency_map, ground_truth), int(rng.integers(1, 255))
    thresholded = (prediction * 255).astype(np.uint8) >= threshold
    precision, recall = ground_truth[thresholded].mean(), thresholded[ground_truth].mean()
    a, b = thresholded - thresholded.mean(), ground_truth - ground_truth.mean()
    assert scores.s_measure == pytest.approx(compute_s_measure(prediction, ground_truth))
    assert scores.mean_absolute_error == pytest.approx(np.abs(prediction - ground_truth).mean())
    assert scores.iou == pytest.approx(
        ((saliency_map > 127) & ground_truth).sum() / ((saliency_map > 127) | ground_truth).sum()
    )
    assert (scores.precision[threshold], scores.recall[threshold]) == pytest.approx((precision, recall))
    assert scores.f_measure[threshold] == pytest.approx(1.3 * precision * recall / (0.3 * precision + recall))
    assert scores.e_measure[threshold] == pytest.approx(((1 + 2 * a * b / (a * a + b * b)) ** 2 / 4).mean())


@pytest.mark.parametrize("box", [np.s_[5:20, 8:30], np.s_[:0], np.s_[:], np.s_[-1:, -1:], np.s_[:, :1]])
def test_score_frame_gives_one_for_exact_map_including_empty_and_full(box):
    ground_truth = np.zeros((40, 50), bool)
    ground_truth[box] = True
    scores = score_frame(ground_truth * np.uint8(255), ground_truth)
    perfect = (
        scores.s_measure,
        1 - scores.mean_absolute_error,
        scores.iou,
        scores.boundary_f,
        scores.e_measure.max(),
    )
    assert perfect == pytest.approx((1,) * 5)


@pytest.mark.parametrize(("margin", "expected"), [(2, 1), (5, 0)])
def test_boundary_f_matches_boundaries_within_tolerance(margin, expected):
    ground_truth, prediction = np.zeros((2, 300, 400), bool)  # 0.8% of the diagonal is 4 pixels
    ground_truth[100:200, 100:200] = prediction[100 - margin : 200 + margin, 100 - margin : 200 + margin] = True
    assert compute_boundary_f(prediction, ground_truth) == pytest.approx(expected)
    assert compute_boundary_f(np.zeros_like(ground_truth), ground_truth) == 0
