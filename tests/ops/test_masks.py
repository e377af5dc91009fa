import cv2
import numpy as np
import pytest
from scipy import ndimage

from vidsal_cli.ops.masks import compute_mask_iou, dilate_map, expand_labels, fill_holes, select_overlapping_components

SEEDS = range(15)


def make_random_mask(seed, threshold=0.0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(60, 80)), (0, 0), 2)
    return noise / noise.std() > threshold


@pytest.mark.parametrize("seed", SEEDS)
def test_compute_mask_iou_matches_set_definition(seed):
    masks = make_random_mask(seed), make_random_mask(seed + 100)
    first, second = (set(np.flatnonzero(mask)) for mask in masks)
    assert compute_mask_iou(*masks) == len(first & second) / len(first | second)


def test_compute_mask_iou_of_empty_masks_is_empty_value():
    empty = np.zeros((2, 2), bool)
    assert (compute_mask_iou(empty, empty), compute_mask_iou(empty, empty, 1)) == (0, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_select_overlapping_components_matches_morphological_reconstruction(seed):
    mask, other = make_random_mask(seed, 0.8), make_random_mask(seed + 100, 1.5)
    expected = ndimage.binary_propagation(mask & other, np.ones((3, 3)), mask)
    assert np.array_equal(select_overlapping_components(mask, other), expected)


@pytest.mark.parametrize("radius", SEEDS)
def test_dilate_map_approximates_euclidean_distance_and_erosion_is_its_dual(radius):
    mask = make_random_mask(radius, 2.2)
    values, distances = mask * np.uint8(255), ndimage.distance_transform_edt(~mask)
    actual = dilate_map(values, radius)
    assert actual[distances <= radius - 0.6].all() and not actual[distances > 1.09 * radius + 0.6].any()
    assert np.array_equal(dilate_map(255 - values, -radius), 255 - actual)


@pytest.mark.parametrize("seed", SEEDS)
def test_fill_holes_matches_scipy_on_binary_map(seed):
    mask = make_random_mask(seed, -0.4)
    assert np.array_equal(fill_holes(mask * np.uint8(255), 127), ndimage.binary_fill_holes(mask) * 255)


def test_fill_holes_leaves_no_ring_and_keeps_outer_soft_boundary():
    disc = cv2.circle(np.zeros((100, 100), np.uint8), (50, 50), 40, 255, -1)
    ring = cv2.circle(disc.copy(), (50, 50), 8, 0, -1)
    actual, expected = fill_holes(cv2.GaussianBlur(ring, (0, 0), 2), 127), cv2.GaussianBlur(disc, (0, 0), 2)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_expand_labels_assigns_nearest_label_within_distance(seed):
    labels, count = ndimage.label(make_random_mask(seed, 1.8))
    distances = np.array([ndimage.distance_transform_edt(labels != label) for label in range(1, count + 1)])
    actual, nearest = expand_labels(labels, 6), distances.min(0)
    assert actual[nearest < 5.5].all() and not actual[nearest > 6.5].any()
    assert (np.take_along_axis(distances, actual[None] - 1, 0)[0] <= nearest + 0.5)[actual > 0].all()
