"""Training samples for `matte`: boundary patches with coarse logits, and full-resolution pixels inside them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Logits, ProbabilityMap, RgbImage
from vidsal_cli.media.images import read_image
from vidsal_cli.ops.image import Size, get_pixel_grid, get_size, logit, rescale_points, resize, sigmoid, warp
from vidsal_cli.training.datasets import Example, list_published_examples

PATCH_SIZE = 48
"""In the pixels of the network's input, of which there are 160 across a frame."""
_PATCHES_PER_IMAGE = 8
_POINTS_PER_PATCH = 512
_MAX_GROSS_ERROR_FRACTION = 0.06
"""A patch with more wrong pixels than this has a wrong object, which no upsampler can repair."""

type LogitsPredictor = Callable[[RgbImage, np.random.Generator], Logits]
"""Maps an image to the square logits of a segmentation network."""


def read_image_and_alpha(example: Example) -> tuple[RgbImage, ProbabilityMap]:
    image = read_image(example.frame)[0]
    return image, resize(example.read_label(), get_size(image)) / np.float32(255)


class MattePatch(NamedTuple):
    image: Array
    """(48, 48, 3) uint8 RGB."""
    logits: Array
    """(48, 48) float32."""
    points: Array
    """(512, 2) float32 x and y of full-resolution pixels, -1..1 across the patch."""
    point_colors: Array
    """(512, 2, 3) uint8 RGB: at full resolution, and interpolated from twice the resolution of `image`."""
    point_logits: Array
    """(512,) float32, interpolated bilinearly."""
    point_alphas: Array
    """(512,) float32 ground truth in 0..1."""


def list_portraits_and_objects(roots: Sequence[Path]) -> tuple[list[Example], list[Example]]:
    """Return the examples in `roots` that have a portrait matte, and the others."""
    examples = [example for root in roots for example in list_published_examples(root)]
    return (
        [example for example in examples if example.labels[0].stem.endswith("_matte")],
        [example for example in examples if not example.labels[0].stem.endswith("_matte")],
    )


def create_patches(
    rng: np.random.Generator, subject: Example, background: Example | None, predict: LogitsPredictor | None
) -> Iterator[MattePatch]:
    """Yield up to eight patches of `subject`, composited over `background` if given.

    Without `predict`, the coarse logits are synthesized from the ground truth.
    """
    image, alpha = read_image_and_alpha(subject)
    if background:
        background_image = _crop_randomly(rng, read_image(background.frame)[0], get_size(alpha))
        image, alpha = composite_with_motion_blur(rng, background_image, image, alpha)
    if rng.random() < 0.7:  # chroma subsampling and block noise, as in video
        encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    logits = predict(image, rng) if predict else _synthesize_logits(rng, alpha)
    if rng.random() < 0.35:
        image, alpha, logits = _zoom_out(rng, image, alpha, logits)
    # Temporal filtering and interpolation between keyframes displace and rescale the logits.
    logits = _displace_randomly(rng, logits, 0.6 * rng.random() ** 2) * np.float32(rng.uniform(0.75, 1.3))
    return _sample_patches(rng, image, alpha, logits)


def composite_with_motion_blur(
    rng: np.random.Generator, background: RgbImage, image: RgbImage, alpha: ProbabilityMap
) -> tuple[RgbImage, ProbabilityMap]:
    """Return the composite and its alpha. Most subjects get linear motion blur, up to 6% of the width long."""
    layer = np.dstack([_estimate_foreground(image, alpha) * alpha[..., None], alpha])
    if rng.random() < 0.6:
        radius, angle = max(round(rng.uniform(0.004, 0.03) * alpha.shape[1]), 1), rng.uniform(0, np.pi)
        offset = np.rint(radius * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        kernel = np.zeros((2 * radius + 1,) * 2, np.float32)
        cv2.line(kernel, (radius - offset).tolist(), (radius + offset).tolist(), (1,))
        layer = cv2.filter2D(layer, -1, kernel / kernel.sum())
    alpha = layer[..., 3].clip(0, 1)
    return cv2.convertScaleAbs(layer[..., :3] + background * (1 - alpha[..., None])), alpha


def _estimate_foreground(image: RgbImage, alpha: ProbabilityMap) -> Array:
    """Remove the original background's color from translucent pixels by blur fusion (Forte and Pitié, 2021)."""
    small_size = (max(alpha.shape[1] // 8, 1), max(alpha.shape[0] // 8, 1))
    colors, small_alpha = resize(image, small_size), resize(alpha, small_size)[..., None]
    foreground, background = (
        resize(cv2.blur(colors * weight, (7, 7)) / (cv2.blur(weight, (7, 7))[..., None] + 1e-5), get_size(alpha))
        for weight in (small_alpha**2, (1 - small_alpha) ** 2)
    )
    weight = alpha[..., None]
    return (foreground + weight * (image - background - weight * (foreground - background))).clip(0, 255)


def _crop_randomly(rng: np.random.Generator, image: RgbImage, size: Size) -> RgbImage:
    width, height = np.ceil(np.multiply(get_size(image), rng.uniform(0.5, 1))).astype(int)
    left, top = rng.integers(0, np.subtract(get_size(image), (width - 1, height - 1)))
    return resize(image[top : top + height, left : left + width], size)


def _zoom_out(
    rng: np.random.Generator, image: RgbImage, alpha: ProbabilityMap, logits: Logits
) -> tuple[RgbImage, ProbabilityMap, Logits]:
    """Imitate a small subject after a pass on its crop: logits at 1/6 to 1/2 of the resolution, tiled by reflection."""
    logits_size = np.maximum(np.divide(get_size(logits), rng.uniform(2, 6)), PATCH_SIZE).astype(int)
    size = np.minimum(logits_size * 2 ** rng.uniform(0, 3), get_size(alpha)).astype(int)
    image, alpha, logits = (
        cv2.copyMakeBorder(resize(array, (width, height)), 0, height, 0, width, cv2.BORDER_REFLECT)
        for array, (width, height) in ((image, size.tolist()), (alpha, size.tolist()), (logits, logits_size.tolist()))
    )
    return image, alpha, logits


def _synthesize_logits(rng: np.random.Generator, alpha: ProbabilityMap) -> Logits:
    """Downsample by 1 to 8, then smooth, displace and perturb the boundary as segmentation networks do."""
    factors = (2 ** rng.uniform(0, 3) * (16 / 9) ** (rng.uniform(-0.5, 1) * np.array([0.5, -0.5]))).clip(1, 8)
    width, height = np.maximum(get_size(alpha) / factors, 2 * PATCH_SIZE).astype(int).tolist()
    coverage = cv2.GaussianBlur(resize(alpha, (width, height)), (0, 0), rng.uniform(0.6, 2))
    coverage = _displace_randomly(rng, coverage, rng.uniform(0.2, 1))
    bias = rng.normal(0, 0.3) + rng.uniform(0.2, 0.8) * _create_smooth_noise(rng, (width, height))
    limit = rng.uniform(6, 13)
    return (limit * np.tanh((logit(coverage) + bias) * rng.uniform(1.5, 3.5) / limit)).astype(np.float32)


def _create_smooth_noise(rng: np.random.Generator, size: Size) -> Array:
    period = rng.uniform(5, 20)
    noise = rng.standard_normal((int(size[1] / period) + 2, int(size[0] / period) + 2), np.float32)
    return cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)


def _displace_randomly(rng: np.random.Generator, plane: Array, deviation_pixels: float) -> Array:
    displacement = np.dstack([_create_smooth_noise(rng, get_size(plane)) for _ in range(2)])
    return warp(plane, get_pixel_grid(get_size(plane)) + displacement * np.float32(deviation_pixels))


def _sample_patches(
    rng: np.random.Generator, image: RgbImage, alpha: ProbabilityMap, logits: Logits
) -> Iterator[MattePatch]:
    # Logits of 320 to 448 pixels are 2 to 2.8 times as fine as the network's input.
    ratio = 2 if rng.random() < 0.6 else 2.8
    width, height = (max(round(length / ratio), PATCH_SIZE) for length in get_size(logits))
    size = (width, height)
    guide = resize(image, (2 * width, 2 * height))
    small_image, small_logits = resize(guide, size), resize(logits, size)
    is_foreground = (small_logits > 0).view(np.uint8)
    boundary, band = (cv2.morphologyEx(is_foreground, cv2.MORPH_GRADIENT, np.ones((n, n), np.uint8)) for n in (3, 15))
    centers = np.argwhere(boundary)[:, ::-1]
    for center in rng.permutation(centers)[:_PATCHES_PER_IMAGE]:
        corner = (center - PATCH_SIZE // 2).clip(0, (width - PATCH_SIZE, height - PATCH_SIZE))
        patch = np.s_[corner[1] : corner[1] + PATCH_SIZE, corner[0] : corner[0] + PATCH_SIZE]
        positions = rng.choice(np.argwhere(band[patch])[:, ::-1], _POINTS_PER_PATCH) + corner
        pixels = ((positions + rng.random(positions.shape)) * get_size(alpha) / size).astype(int)
        point_logits, guide_colors = (
            warp(array, rescale_points(pixels[None].astype(np.float32), get_size(alpha), get_size(array)))[0]
            for array in (logits, guide)
        )
        point_alphas = alpha[pixels[:, 1], pixels[:, 0]]
        if (np.abs(sigmoid(point_logits) - point_alphas) > 0.9).mean() <= _MAX_GROSS_ERROR_FRACTION:
            points = ((pixels + 0.5) * size / get_size(alpha) - corner) * 2 / PATCH_SIZE - 1
            yield MattePatch(
                small_image[patch].copy(),
                small_logits[patch].copy(),
                points.astype(np.float32),
                np.stack([image[pixels[:, 1], pixels[:, 0]], guide_colors], 1),
                point_logits,
                point_alphas,
            )
