import cv2
import numpy as np
import pytest
import torch

from tests.helpers import make_texture, read_small_frames
from vidsal_cli.flow import create_flow_estimator

GRID = np.dstack(np.meshgrid(np.arange(256), np.arange(256))).astype(np.float32)


def make_displaced_patch(seed, displacement):
    rng = np.random.default_rng(seed)
    background, patch = (
        read_small_frames(1, (256, 256))[0] if seed % 2 else make_texture(rng, 256, 256),
        make_texture(rng, 24, 24, 1.2),
    )
    x, y = rng.integers(70, 160, 2)
    frame, reference = background.copy(), background.copy()
    frame[y : y + 24, x : x + 24] = reference[
        y + displacement[1] : y + displacement[1] + 24, x + displacement[0] : x + displacement[0] + 24
    ] = patch
    return frame, reference, np.s_[y + 3 : y + 21, x + 3 : x + 21]


@pytest.mark.parametrize(("seed", "displacement"), list(enumerate([(60, 0), (0, -60), (-42, 43), (36, 48)])))
def test_ldof_recovers_displacement_larger_than_patch(seed, displacement):
    frame, reference, patch = make_displaced_patch(seed, displacement)
    errors = {
        name: np.linalg.norm(create_flow_estimator(name)([frame], [reference])[0][patch] - displacement, axis=2).mean()
        for name in ("ldof", "dis")
    }
    assert errors["ldof"] < 3 < errors["dis"]


@pytest.mark.parametrize("seed", range(3))
def test_ldof_has_lower_endpoint_error_than_dis(seed):
    rng = np.random.default_rng(seed)
    reference = read_small_frames(1, (256, 256))[0] if seed else make_texture(rng, 256, 256)
    deformation = cv2.resize(rng.normal(size=(4, 4, 2)), (256, 256), interpolation=cv2.INTER_CUBIC)
    expected = (deformation * (1 + seed) + rng.normal(size=2) * 3).astype(np.float32)
    frame = cv2.remap(reference, GRID + expected, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    errors = {
        name: np.linalg.norm(create_flow_estimator(name)([frame], [reference])[0] - expected, axis=2).mean()
        for name in ("ldof", "dis")
    }
    assert errors["ldof"] < min(errors["dis"], 0.4)


def test_ldof_batch_items_are_independent_and_blank_pair_has_zero_flow():
    frame, reference, _ = make_displaced_patch(0, (60, 0))
    blank, estimator = np.zeros_like(frame), create_flow_estimator("ldof")
    blank_flow, patch_flow = estimator([blank, frame], [blank, reference])
    assert np.abs(blank_flow).max() < 1e-3
    assert np.abs(patch_flow - estimator([frame], [reference])[0]).mean() < 0.01


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_ldof_on_cuda_matches_cpu():
    frame, reference, _ = make_displaced_patch(1, (36, 48))
    on_cpu, on_gpu = (create_flow_estimator("ldof", device)([frame], [reference])[0] for device in ("cpu", "cuda:0"))
    assert np.abs(on_cpu - on_gpu).mean() < 0.1
