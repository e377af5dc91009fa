import numpy as np
import pytest

from tests.helpers import compute_iou
from vidsal_cli.ops.boxes import Box, compute_padded_box, compute_roi, get_bounding_box, paste_box, resample_box


def make_random_box(rng, size):
    (left, right), (top, bottom) = (sorted(rng.choice(length + 1, 2, replace=False).tolist()) for length in size)
    return Box(left, top, right, bottom)


def make_box_mask(box, size):
    mask = np.zeros(size[::-1], bool)
    mask[box.slices] = True
    return mask


@pytest.mark.parametrize("seed", range(30))
def test_get_bounding_box_matches_nonzero_extent(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, 40, 2)) < rng.choice([0, 0.005, 0.3])
    rows, columns = np.nonzero(mask)
    expected = Box(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if mask.any() else None
    assert get_bounding_box(mask) == expected


@pytest.mark.parametrize("seed", range(50))
def test_padded_box_and_roi_are_aligned_and_contain_mask_at_any_frame_size(seed):
    rng = np.random.default_rng(seed)
    frame_size, box = tuple(rng.integers(1, 3 + seed**2, 2).tolist()), make_random_box(rng, (40, 40))
    mask, margin, min_size = make_box_mask(box, (40, 40)), rng.uniform(0, 0.5), rng.uniform(0, 300)
    scaled = Box(*np.array(box) * (*frame_size, *frame_size) / 40 + (1e-6, 1e-6, -1e-6, -1e-6))
    roi = compute_roi(mask, frame_size, margin, min_size, 1.5)
    for actual in (roi, compute_padded_box(mask, frame_size, margin)):
        assert Box.from_size(frame_size).contains_box(actual) and actual.contains_box(scaled)
        assert actual.left % 2 == actual.top % 2 == 0
    min_length = max(min_size, (max(roi.size) - 4) / 1.5)
    assert all(length >= min(min_length, limit) for length, limit in zip(roi.size, frame_size, strict=True))


def test_compute_roi_of_empty_mask_is_whole_frame():
    assert compute_roi(np.zeros((8, 8), bool), (33, 17), 0.1, 4, 1.5) == Box(0, 0, 33, 17)


@pytest.mark.parametrize("seed", range(20))
def test_resample_and_paste_at_native_resolution_equal_slicing(seed):
    rng = np.random.default_rng(seed)
    values, box = rng.random((30, 50), np.float32), make_random_box(rng, (50, 30))
    cropped = resample_box(values, Box.from_size((50, 30)), box, box.size)
    assert np.array_equal(cropped, values[box.slices])
    expected = np.where(make_box_mask(box, (50, 30)), values, -1)
    assert np.array_equal(paste_box(cropped, box, (50, 30), (50, 30), -1), expected)


def test_paste_box_scales_to_output_size():
    actual = paste_box(np.ones((7, 7), np.float32), Box(20, 10, 60, 40), (100, 50), (50, 100), 0)
    assert compute_iou(actual > 0, make_box_mask(Box(10, 20, 30, 80), (50, 100))) == 1
