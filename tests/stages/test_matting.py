from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from tests.helpers import compute_mean_difference, make_clip, make_texture
from tests.stages.records import upsample_frame
from vidsal_cli.media.sources import open_reader
from vidsal_cli.models import matte_predictor
from vidsal_cli.models.matte_predictor import create_matte_predictor
from vidsal_cli.models.weights import get_bundled_path, load_weights
from vidsal_cli.ops.image import logit, resize
from vidsal_cli.stages import upsampling
from vidsal_cli.stages.matting import MatteUpsampler
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.pixels import Pixels

WEIGHTS = load_weights(get_bundled_path("matte"))
upsample_bilinear = partial(upsample_frame, upsampling.upsample_bilinear)


@pytest.fixture(scope="module")
def upsample():
    return partial(upsample_frame, MatteUpsampler(create_matte_predictor(WEIGHTS)))


def make_frame(image):
    return Frame(0, "0", Fraction(0), Fraction(1), Pixels((image,)))


def make_ellipse(size, center=(0.5, 0.5)):
    x, y = np.meshgrid(*((np.arange(length) + 0.5) / length for length in size))
    return (np.hypot((x - center[0]) / 0.22, (y - center[1]) / 0.3) < 1).astype(np.float32)


def make_coarse_logits(mask, size=320):
    return 8 * np.tanh(5 * (cv2.GaussianBlur(resize(mask, (size, size)), (0, 0), 1.5) - 0.5))


def composite(alpha):
    texture = make_texture(np.random.default_rng(0), *alpha.shape) / 8
    return (texture + alpha[..., None] * (190, 150, 110) + (1 - alpha[..., None]) * (20, 50, 70)).astype(np.uint8)


@pytest.mark.parametrize("logits_size", [256, 320, 448])
def test_matte_lowers_alpha_error_of_motion_blur(upsample, logits_size):
    alpha = cv2.blur(make_ellipse((960, 540)), (31, 1))
    displaced_alpha = np.roll(alpha, 4, axis=1)
    frame, logits = make_frame(composite(alpha)), 2 * logit(resize(displaced_alpha, (logits_size, logits_size)))
    matte_error, bilinear_error = (
        compute_mean_difference(function(frame, logits), 255 * alpha) for function in (upsample, upsample_bilinear)
    )
    assert matte_error < 0.9 * bilinear_error


def test_matte_resolves_strands_finer_than_logits(upsample):
    alpha = make_ellipse((1920, 1080))
    strands = np.s_[440:640, 1378:1388]
    alpha[strands] = (np.arange(200) // 2 % 2)[:, None]
    frame, logits = make_frame(composite(alpha)), make_coarse_logits(alpha)
    matte_contrast, bilinear_contrast = (
        actual[alpha[strands] == 1].mean() - actual[alpha[strands] == 0].mean()
        for actual in (upsample(frame, logits)[strands], upsample_bilinear(frame, logits)[strands])
    )
    assert abs(bilinear_contrast) < 3
    assert matte_contrast > 30


def test_matte_moves_displaced_boundary_to_edge_without_halo(upsample):
    mask = make_ellipse((960, 540))
    frame, logits = make_frame(composite(mask)), make_coarse_logits(make_ellipse((960, 540), (0.504, 0.5)))
    actual = upsample(frame, logits)
    assert compute_mean_difference(actual, 255 * mask) < 0.7 * compute_mean_difference(
        upsample_bilinear(frame, logits), 255 * mask
    )
    assert actual[cv2.dilate(mask, np.ones((21, 21), np.uint8)) == 0].max() <= 8


@pytest.mark.parametrize("seed", range(8))
def test_matte_equals_bilinear_far_from_boundary(upsample, seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(330, 900, 2).tolist()
    mask = make_ellipse((width, height), rng.uniform(0.1, 0.9, 2))
    logits = make_coarse_logits(mask, int(rng.choice([256, 320, 448, 640]))) * np.float32(rng.uniform(0.4, 1.2))
    frame = make_frame(make_texture(rng, height, width))
    kernel = np.ones((height // 8 | 1, width // 8 | 1), np.uint8)
    is_far = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, kernel) == 0
    assert cv2.absdiff(upsample(frame, logits), upsample_bilinear(frame, logits))[is_far].max() <= 1


def test_matte_gives_same_map_for_yuv_and_rgb(upsample):
    (frame,) = open_reader(make_clip(Path("clip.mp4"), frames=1, size="854x480")).frames()
    assert frame.pixels.is_yuv
    logits = make_coarse_logits(make_ellipse((320, 320)))
    actual = upsample(frame, logits)
    rgb_difference = compute_mean_difference(actual, upsample(make_frame(frame.pixels.rgb), logits))
    assert rgb_difference < 0.1 * compute_mean_difference(actual, upsample_bilinear(frame, logits))


@pytest.mark.parametrize("size", [(1, 1), (2, 700), (333, 3), (161, 121)])
@pytest.mark.parametrize(("logit", "expected"), [(-16, 0), (16, 255), (1e4, 255)])
def test_matte_keeps_constant_logits_at_any_frame_size(upsample, size, logit, expected):
    image = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    actual = upsample(make_frame(image), np.full((320, 320), logit, np.float32))
    np.testing.assert_array_equal(actual, np.full(size[::-1], expected, np.uint8), strict=True)


@pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs ONNX Runtime")
@pytest.mark.parametrize("shape", [(4, 4), (17, 80), (80, 80)])
def test_matte_graph_matches_torch_definition(monkeypatch, shape):
    rng = np.random.default_rng(0)
    inputs = (
        make_texture(rng, *shape)[None],
        make_texture(rng, 2 * shape[0], 2 * shape[1])[None, ..., 0] / np.float32(8) - 16,
    )
    actual = create_matte_predictor(WEIGHTS)(*inputs)
    monkeypatch.setattr(matte_predictor, "find_spec", lambda name: None)
    torch.testing.assert_close(actual, create_matte_predictor(WEIGHTS)(*inputs), atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("logit_scale", [0.15, 0.3, 0.5])
def test_matte_keeps_interior_of_low_confidence(upsample, logit_scale):
    mask = make_ellipse((960, 540))
    image, logits = composite(mask), make_coarse_logits(mask)
    image[:, 480:] = composite(np.zeros_like(mask))[:, 480:]  # this half has the background's color
    logits[:, 160:] = np.minimum(logits[:, 160:], 8 * logit_scale)
    is_interior = cv2.erode(mask, np.ones((19, 19), np.uint8)) > 0
    assert (upsample(make_frame(image), logits)[is_interior] > 127).all()
