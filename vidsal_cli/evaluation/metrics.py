"""Per-frame metrics. All but boundary F are computed from histograms, so each pixel is read once."""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Mask, Uint8Plane

BETA_SQUARED = 0.3
_LEVEL_COUNT = 256
_BOUNDARY_TOLERANCE = 0.008
_EPSILON = np.spacing(1.0)


class Scores(NamedTuple):
    """All in 0..1. The arrays have one value per threshold, 0 to 255; a pixel at the threshold is foreground."""

    s_measure: float
    mean_absolute_error: float
    iou: float
    boundary_f: float
    precision: Array
    recall: Array
    f_measure: Array
    e_measure: Array


def score_frame(prediction: Uint8Plane, ground_truth: Mask) -> Scores:
    """Score a (height, width) uint8 map, 0 to 255, against a bool mask of the same shape."""
    labels = ground_truth.view(np.uint8)
    quadrants = _compute_quadrant_histograms(prediction, labels)
    counts = quadrants.sum(0)
    values = _normalize_levels(counts.sum(0))
    normalized_levels = (values * 255).astype(np.uint8)
    false_positives, true_positives = (
        np.bincount(normalized_levels, row, _LEVEL_COUNT)[::-1].cumsum()[::-1] for row in counts
    )
    precision, recall = (
        true_positives / np.maximum(true_positives + false_positives, 1),
        true_positives / max(int(true_positives[0]), 1),
    )
    union = counts[1].sum() + counts[0, 128:].sum()
    return Scores(
        s_measure=_compute_s_measure(quadrants, values),
        mean_absolute_error=(counts[0] @ values + counts[1] @ (1 - values)) / prediction.size,
        iou=counts[1, 128:].sum() / union if union else 1.0,
        boundary_f=compute_boundary_f(prediction > 127, ground_truth),
        precision=precision,
        recall=recall,
        f_measure=(1 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall + _EPSILON),
        e_measure=_compute_e_measure(true_positives, false_positives),
    )


def _compute_quadrant_histograms(prediction: Uint8Plane, labels: Uint8Plane) -> Array:
    """Return (4, 2, 256) counts by quadrant, label and level. Quadrants meet one pixel past the mask's centroid."""
    by_column, by_row = (cv2.reduce(labels, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() for axis in (0, 1))
    x, y = (round(float(sums @ np.arange(len(sums)) / max(sums.sum(), 1))) + 1 for sums in (by_column, by_row))
    histograms = np.zeros((4, 2, _LEVEL_COUNT))
    for histogram, part in zip(histograms, (np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:]), strict=True):
        if prediction[part].size:
            histogram[:] = cv2.calcHist(
                [labels[part], prediction[part]], [0, 1], None, [2, _LEVEL_COUNT], [0, 2, 0, _LEVEL_COUNT]
            )
    return histograms


def _normalize_levels(counts: Array) -> Array:
    """Return each level's value after min-max normalization to 0..1. A constant map is not normalized."""
    values, used = np.arange(_LEVEL_COUNT) / 255, np.flatnonzero(counts)
    low, high = values[used[0]], values[used[-1]]
    return ((values - low) / (high - low)).clip(0, 1) if high > low else values


def _compute_s_measure(quadrants: Array, values: Array) -> float:
    """The S-measure (Fan et al., 2017)."""
    background, foreground = counts = quadrants.sum(0)
    pixel_count = counts.sum()
    if not (foreground.any() and background.any()):
        return (foreground @ values + background @ (1 - values)) / pixel_count
    objects = _compute_object_similarity(foreground, values) + _compute_object_similarity(background, 1 - values)
    regions = sum(_compute_region_similarity(quadrant, values) for quadrant in quadrants if quadrant.any())
    return max((objects + regions) / (2 * pixel_count), 0.0)


def _compute_object_similarity(counts: Array, values: Array) -> float:
    """Return the similarity multiplied by the pixel count, as `_compute_region_similarity` does."""
    pixel_count = counts.sum()
    mean = counts @ values / pixel_count
    deviation = math.sqrt(counts @ (values - mean) ** 2 / max(pixel_count - 1, 1))
    return pixel_count * 2 * mean / (mean**2 + 1 + deviation)


def _compute_region_similarity(counts: Array, values: Array) -> float:
    pixel_count, all_counts = counts.sum(), counts.sum(0)
    prediction, ground_truth = (all_counts / pixel_count) @ values, counts[1].sum() / pixel_count
    covariance = (counts[1] * (1 - ground_truth) - counts[0] * ground_truth) @ (values - prediction)
    variances = all_counts @ (values - prediction) ** 2 + pixel_count * ground_truth * (1 - ground_truth)
    numerator, denominator = 4 * prediction * ground_truth * covariance, (prediction**2 + ground_truth**2) * variances
    return pixel_count * (numerator / denominator if denominator else 1.0)


def _compute_e_measure(true_positives: Array, false_positives: Array) -> Array:
    """The E-measure (Fan et al., 2018), from each threshold's true and false positives."""
    foreground, background = true_positives[0], false_positives[0]
    pixel_count = foreground + background
    if not (foreground and background):
        return (true_positives + background - false_positives) / pixel_count
    predicted_fraction, foreground_fraction = (true_positives + false_positives) / pixel_count, foreground / pixel_count
    total = np.zeros(_LEVEL_COUNT)
    for count, prediction, ground_truth in (
        (true_positives, 1, 1),
        (false_positives, 1, 0),
        (foreground - true_positives, 0, 1),
        (background - false_positives, 0, 0),
    ):
        a, b = prediction - predicted_fraction, ground_truth - foreground_fraction
        total += count * (1 + 2 * a * b / (a * a + b * b)) ** 2 / 4
    return total / pixel_count


def compute_boundary_f(prediction: Mask, ground_truth: Mask) -> float:
    """Return the boundary F-measure, 0 to 1, of two (height, width) masks, at a tolerance of 0.8% of the diagonal."""
    left, top, width, height = cv2.boundingRect((prediction | ground_truth).view(np.uint8))
    box = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    masks = (mask[box].view(np.uint8) for mask in (prediction, ground_truth))
    first, second = (mask - cv2.erode(mask, np.ones((3, 3), np.uint8)) for mask in masks)
    tolerance = math.ceil(_BOUNDARY_TOLERANCE * math.hypot(*ground_truth.shape))
    precision, recall = (
        compute_matched_fraction(first, second, tolerance),
        compute_matched_fraction(second, first, tolerance),
    )
    return 2 * precision * recall / (precision + recall + _EPSILON)


def compute_matched_fraction(boundary: Uint8Plane, reference: Uint8Plane, tolerance: int) -> float:
    """Return the fraction of `boundary` within `tolerance` pixels of `reference`. Both planes hold 0 and 1."""
    length = cv2.countNonZero(boundary)
    return (
        cv2.countNonZero(boundary & cv2.dilate(reference, _create_disc_kernel(tolerance))) / length
        if length
        else float(not reference.any())
    )


@cache
def _create_disc_kernel(radius: int) -> Uint8Plane:
    center_point = np.pad(np.zeros((1, 1), np.uint8), radius, constant_values=1)
    return (cv2.distanceTransform(center_point, cv2.DIST_L2, 5) <= radius).astype(np.uint8)
