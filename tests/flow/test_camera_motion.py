import numpy as np
import pytest

from vidsal_cli.flow.camera_motion import compensate_camera_motion
from vidsal_cli.models.protocols import preprocess_flow
from vidsal_cli.models.registry import MODEL_SPECS
from vidsal_cli.ops.image import get_pixel_grid


@pytest.mark.parametrize("seed", range(20))
def test_compensation_removes_affine_motion_and_keeps_object_motion(seed):
    rng = np.random.default_rng(seed)
    camera_flow = get_pixel_grid((160, 160)) @ rng.normal(0, 0.01, (2, 2)) + rng.normal(0, 4, 2)
    (top, left), object_flow = rng.integers(0, 100, 2), np.zeros((160, 160, 2))
    object_flow[top : top + 60, left : left + 60] = rng.normal(0, 3, 2)
    assert np.abs(compensate_camera_motion(np.float32(camera_flow + object_flow)) - object_flow).max() < 0.05


def test_compensation_keeps_zero_flow():
    assert not compensate_camera_motion(np.zeros((160, 160, 2), np.float32)).any()


def test_preprocess_flow_compensates_only_for_affine_input_spec():
    zoom = get_pixel_grid((160, 160)) / 50
    assert np.array_equal(preprocess_flow(zoom, MODEL_SPECS["paper"].input), zoom)
    assert np.abs(preprocess_flow(zoom, MODEL_SPECS["fast"].input)).max() < 0.01
