from collections import defaultdict

import cv2
import numpy as np
import pytest

from tests.helpers import compute_iou
from vidsal_cli.ops.regions import compute_watershed, merge_regions, segment_by_contours
from vidsal_cli.stages.contour_snapping import combine_maps, select_majority_regions


def merge_sequentially(labels, strength, threshold):
    labels = labels.copy()
    while True:
        boundaries = defaultdict(list)
        for (y, x), label in np.ndenumerate(labels):
            for other in ((y + 1, x), (y, x + 1)):
                if other[0] < len(labels) and other[1] < labels.shape[1] and labels[other] != label:
                    boundaries[frozenset((label, labels[other]))].append(max(strength[y, x], strength[other]))
        mean, (target, source) = min(
            ((np.mean(values), tuple(pair)) for pair, values in boundaries.items()), default=(1, (0, 0))
        )
        if mean >= threshold:
            return labels
        labels[labels == source] = target


@pytest.mark.parametrize("seed", range(8))
def test_merge_regions_matches_sequential_merging(seed):
    rng = np.random.default_rng(seed)
    strength, threshold = rng.random((14, 17)), rng.uniform(0.6, 0.8)
    basins = compute_watershed(strength)
    actual, expected = merge_regions(basins, strength, threshold), merge_sequentially(basins, strength, threshold)
    assert len(set(zip(actual.flat, expected.flat, strict=True))) == len(np.unique(actual)) == len(np.unique(expected))


def test_watershed_splits_at_ridge_and_keeps_plateau_whole():
    assert compute_watershed(np.float32([[0, 1, 2, 9, 3, 1]] * 3)).tolist() == [[0, 0, 0, 0, 1, 1]] * 3
    assert not compute_watershed(np.zeros((5, 5), np.float32)).any()


def test_majority_regions_snap_coarse_map_to_contour():
    def draw_circle(center, radius, thickness):
        return cv2.circle(np.zeros((100, 100), np.float32), center, radius, 1, thickness)

    contours = cv2.GaussianBlur(draw_circle((50, 50), 25, 3), (0, 0), 1) * 12 - 6
    contours += np.random.default_rng(0).normal(0, 0.5, contours.shape).astype(np.float32)
    coarse_map, expected = draw_circle((56, 45), 27, -1) * 0.8, draw_circle((50, 50), 25, -1) > 0
    snapped = select_majority_regions(segment_by_contours(contours, 0.5), coarse_map)
    assert compute_iou(coarse_map > 0.5, expected) < 0.75
    assert compute_iou(snapped, expected) > 0.95
    assert np.unique(combine_maps(coarse_map, snapped)) == pytest.approx([0, 0.4, 0.5, 0.9])


def test_combine_maps_does_not_amplify_noise():
    noise = np.random.default_rng(0).random((20, 20), np.float32) / 50
    assert combine_maps(noise, select_majority_regions(compute_watershed(noise), noise)).max() <= 0.01
