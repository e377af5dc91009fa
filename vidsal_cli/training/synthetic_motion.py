"""An adjacent frame for a still image, so that its flow comes from a real estimator and has real errors."""

import cv2
import numpy as np
from numpy.random import Generator

from vidsal_cli.core.arrays import Array, Flow, ProbabilityMap, Uint8Plane
from vidsal_cli.ops.image import get_pixel_grid, resize, warp
from vidsal_cli.training.example_pool import LabeledImage
from vidsal_cli.training.flow_cache import FLOW_SIZE
from vidsal_cli.training.geometry import draw_log_uniform


def downsample_gray(image: Array) -> Uint8Plane:
    """Return the luma of an RGB or labeled image at the flow's size."""
    return resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), FLOW_SIZE)


def downsample_label(image: LabeledImage) -> ProbabilityMap:
    return cv2.resize(cv2.extractChannel(image, 3), FLOW_SIZE).astype(np.float32) / 255


def synthesize_adjacent_frame(image: LabeledImage, rng: Generator) -> Uint8Plane:
    """Return `downsample_gray(image)` after random camera motion, background clutter and non-rigid object motion."""
    grid = get_pixel_grid(FLOW_SIZE)

    def draw_elastic_field(cell_count: int | np.integer) -> Flow:
        noise = rng.standard_normal((cell_count, cell_count, 2), np.float32)
        return cv2.resize(noise, FLOW_SIZE, interpolation=cv2.INTER_CUBIC)

    def draw_affine_field(shift: float, distortion: float) -> Flow:
        return cv2.transform(grid / FLOW_SIZE[0] - 0.5, rng.normal(size=(2, 3)) * (distortion, distortion, shift))

    def displace(source: Array, motion: Flow) -> Array:
        return warp(source, grid + speed * motion, cv2.BORDER_REFLECT)

    speed = draw_log_uniform(rng, 0.15, 4)
    camera = np.zeros_like(grid)
    if rng.random() < 0.6:
        camera = draw_affine_field(1, rng.uniform(0, 1.2)) + draw_elastic_field(3) * rng.uniform(0, 0.35)
    background_motion = object_motion = camera
    if rng.random() < 0.35:
        clutter = (draw_elastic_field(4)[..., :1] - 0.4).clip(0, 1)
        background_motion = camera + 0.7 * draw_elastic_field(rng.integers(6, 40)) * clutter
    if rng.random() < 0.82:
        local = draw_affine_field(rng.uniform(0, 1.2), rng.uniform(0, 1))
        local += draw_elastic_field(rng.integers(4, 12)) * rng.uniform(0, 0.8)
        if rng.random() < 0.35:  # only parts of the object move
            object_motion = camera + local * (draw_elastic_field(rng.integers(4, 8))[..., :1] - 0.2).clip(0, 1)
        else:
            object_motion = camera * (rng.random() < 0.5) + local
    gray, alpha = downsample_gray(image), downsample_label(image)
    fill = cv2.blur(gray * (1 - alpha), (21, 21)) / (cv2.blur(1 - alpha, (21, 21)) + 1e-3)
    background = cv2.blendLinear(fill.clip(0, 255).astype(np.uint8), gray, alpha, 1 - alpha)
    coverage = displace(alpha, object_motion)
    return cv2.blendLinear(
        displace(gray, object_motion), displace(background, background_motion), coverage, 1 - coverage
    )
