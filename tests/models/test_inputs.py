import numpy as np
import pytest
import torch

from vidsal_cli.models.networks.inputs import create_flow_image, flow_to_color

MIDDLEBURY = {
    (0, 0): (255, 255, 255),
    (1, 0): (255, 0, 0),
    (0, 1): (255, 229, 0),
    (-1, 0): (0, 209, 255),
    (0, -1): (88, 0, 255),
    (0.5, 0): (255, 127, 127),
}


def get_colors(vectors, min_saturating_motion=1):
    flow = torch.tensor(np.array(vectors), dtype=torch.float32).T[None, :, None]
    return flow_to_color(flow, min_saturating_motion)[0, :, 0].T.numpy()


def test_flow_to_color_matches_middlebury_values():
    assert get_colors(list(MIDDLEBURY)) * 255 == pytest.approx(np.array(list(MIDDLEBURY.values())), abs=1)


def test_flow_to_color_matches_color_wheel_interpolation():
    corners = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
    u, v = vectors = np.random.default_rng(0).normal(size=(2, 2000)) * 5
    hue, length = (np.arctan2(-v, -u) / np.pi + 1) / 2 * 54, np.hypot(u, v)
    wheel = np.array([np.interp(hue, np.cumsum([0, 15, 6, 4, 11, 13, 6]), channel) for channel in corners.T])
    assert get_colors(vectors.T) == pytest.approx((1 - length / length.max() * (1 - wheel)).T, abs=2e-3)


def test_flow_image_is_white_for_camera_motion_and_noise():
    flow = torch.tensor([3.0, -2.0]).view(1, 2, 1, 1) + 0.002 * torch.randn(
        1, 2, 160, 160, generator=torch.manual_seed(0)
    )
    assert create_flow_image(flow, torch.zeros(1, 3, 320, 320)).min() > 0.95
