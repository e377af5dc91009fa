from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.helpers import make_moving_subject
from vidsal_cli import UsageError, load_model
from vidsal_cli.training.matte import train_matte
from vidsal_cli.training.matte_samples import composite_with_motion_blur


@pytest.fixture
def roots():
    frames, masks = make_moving_subject(4)
    for index, (frame, mask) in enumerate(zip(frames, masks, strict=True)):
        for name, array in {
            f"portraits/training/{index}.png": frame,
            f"portraits/training/{index}_matte.png": mask * np.uint8(255),
            f"duts/DUTS-TR-Image/{index}.jpg": frame,
            f"duts/DUTS-TR-Mask/{index}.png": mask * np.uint8(255),
        }.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(name)
    return [Path("portraits"), Path("duts")]


def test_train_matte_beats_bilinear_and_writes_loadable_weights(roots):
    errors = train_matte(roots, output := Path("matte.safetensors"), steps=50)["last"]
    assert errors["boundary_MAE"] < 0.9 * errors["bilinear_boundary_MAE"]
    assert output in load_model("fast", "cpu", weights=output).weight_files


def test_train_matte_rejects_missing_data_set(roots):
    with pytest.raises(UsageError, match="has 4 and 0 images"):
        train_matte(roots[:1], Path("matte.safetensors"))


@pytest.mark.parametrize("seed", range(4))
def test_composite_follows_matting_equation(seed):
    alpha = cv2.circle(np.zeros((200, 200), np.float32), (100, 100), 50, (1,), -1)
    white = np.full((200, 200, 3), 255, np.uint8)
    image, blurred_alpha = composite_with_motion_blur(np.random.default_rng(seed), np.zeros_like(white), white, alpha)
    np.testing.assert_allclose(image[..., 0], 255 * blurred_alpha, atol=1)
    assert blurred_alpha.sum() == pytest.approx(alpha.sum(), rel=1e-3)
