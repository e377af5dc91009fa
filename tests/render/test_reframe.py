from fractions import Fraction

import numpy as np
import pytest

from tests.helpers import make_saliency_frames
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.render.reframe import ReframeRenderer, compute_window_size

WIDTH, HEIGHT, WINDOW_WIDTH, FOREGROUND_WIDTH = 320, 180, 102, 40


def compute_left_edges(positions, shots=None):
    """The window's left edge, for a foreground whose left edge is at each position."""
    maps = np.zeros((len(positions), HEIGHT, WIDTH), np.uint8)
    for saliency_map, position in zip(maps, positions, strict=True):
        if position is not None:
            saliency_map[40:140, int(position) : int(position) + FOREGROUND_WIDTH] = 255
    return np.array(
        [
            offset[0]
            for _, offset in ReframeRenderer(RenderConfig()).compute_offsets(
                make_saliency_frames(list(maps), shots=shots)
            )
        ]
    )


def test_reframe_holds_position_when_foreground_jitters():
    actual = compute_left_edges(200 + np.random.default_rng(0).integers(-10, 11, 72))
    assert np.ptp(actual) < 1e-6
    assert actual[0] + WINDOW_WIDTH / 2 == pytest.approx(220, abs=8)


def test_reframe_pans_smoothly_when_foreground_crosses_frame():
    positions = np.concatenate([[10] * 24, np.linspace(10, 270, 48), [270] * 24])
    actual = compute_left_edges(positions)
    assert ((actual <= positions + 3) & (positions + FOREGROUND_WIDTH <= actual + WINDOW_WIDTH + 3)).all()
    assert np.diff(actual).min() > -1e-6
    assert np.abs(np.diff(actual, 2)).max() < 1.5


def test_reframe_jumps_only_at_shot_boundary():
    positions = [20] * 24 + [260] * 24
    assert np.count_nonzero(np.abs(np.diff(compute_left_edges(positions, [0] * 24 + [1] * 24))) > 1e-6) == 1
    assert np.abs(np.diff(compute_left_edges(positions))).max() < WINDOW_WIDTH / 3


def test_reframe_centers_or_holds_when_map_is_empty():
    assert compute_left_edges([None] * 5) == pytest.approx((WIDTH - WINDOW_WIDTH) / 2, abs=1.5)
    assert np.ptp(compute_left_edges([250] * 24 + [None] * 48)) < 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_reframe_window_stays_inside_frame(seed):
    rng = np.random.default_rng(seed)
    size, aspect = tuple(rng.integers(1, 90, 2).tolist()), Fraction(*rng.integers(1, 20, 2).tolist())
    maps = [rng.integers(0, 256, size[::-1], np.uint8) for _ in range(rng.integers(1, 9))]
    reframe = ReframeRenderer(RenderConfig(aspect=aspect))
    offsets = np.array([offset for _, offset in reframe.compute_offsets(make_saliency_frames(maps))])
    assert len(offsets) == len(maps)
    assert (offsets >= 0).all()
    assert (offsets + compute_window_size(size, aspect) <= size).all()
    assert {task.draw().size for task in reframe.create_tasks(make_saliency_frames(maps))} == {
        compute_window_size(size, aspect)
    }


def test_reframe_crop_box_matches_rendered_pixels():
    frame = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    saliency_map = np.zeros((HEIGHT, WIDTH), np.uint8)
    saliency_map[40:140, 200:240] = 255
    (task,) = ReframeRenderer(RenderConfig()).create_tasks(make_saliency_frames([saliency_map], [frame]))
    left, top, right, bottom = map(round, task.crop_box)
    assert left <= 200 < 240 <= right
    np.testing.assert_array_equal(task.draw().array, frame[top:bottom, left:right])
