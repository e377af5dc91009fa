"""Resizing, warping and filtering. An image is (height, width) or (height, width, channels)."""

from functools import cache

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Flow, Logits, ProbabilityMap, RgbImage, Uint8Plane

Size = tuple[int, int]
"""Width, then height."""

_MAX_BILINEAR_RATIO = 1.15
"""Bilinear downsampling by at most this ratio does not alias visibly."""

BLANK_RANGE = 12
"""A range of 8-bit values below this is noise on a flat color."""


def get_size(image: Array) -> Size:
    return image.shape[1], image.shape[0]


def resize(image: Array, size: Size) -> Array:
    """Downsample by area averaging, and upsample bilinearly. If `size` is the current size, return `image` itself."""
    width, height = get_size(image)
    if (width, height) == size:
        return image
    if width >= 2 * size[0] and height >= 2 * size[1] and width % 2 == height % 2 == 0:
        # INTER_AREA is several times faster at a ratio of 2 than at any other.
        return resize(cv2.resize(image, (width // 2, height // 2), interpolation=cv2.INTER_AREA), size)
    # INTER_LINEAR is faster still, and equivalent at a ratio of 2 or near 1.
    would_alias = any(ratio > _MAX_BILINEAR_RATIO and ratio != 2 for ratio in (width / size[0], height / size[1]))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if would_alias else cv2.INTER_LINEAR)


def is_blank(image: RgbImage) -> bool:
    """Return whether `image` has one color, as at the end of a fade."""
    return all(np.ptp(channel) < BLANK_RANGE for channel in cv2.split(image))


def resize_flow(flow: Flow, size: Size) -> Flow:
    """Resize `flow`, and scale its vectors to the pixels of `size`."""
    width, height = get_size(flow)
    return resize(cv2.transform(flow, np.diag([size[0] / width, size[1] / height])), size)


@cache
def get_pixel_grid(size: Size) -> Array:
    """Return each pixel's (x, y) as (height, width, 2) float32. The array is shared: do not modify it."""
    return np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)


def flow_to_sampling_grid(flow: Flow) -> Array:
    """Return the (x, y) that each pixel moves to, as (height, width, 2) float32."""
    return get_pixel_grid(get_size(flow)) + flow


def rescale_points(points: Array, size: Size, new_size: Size) -> Array:
    """Convert (height, width, 2) pixel coordinates in an image of `size` to those in one of `new_size`."""
    scale = np.divide(new_size, size)
    return points if size == new_size else cv2.transform(points, np.column_stack([np.diag(scale), (scale - 1) / 2]))


def warp(image: Array, points: Array, border: int = cv2.BORDER_REPLICATE) -> Array:
    """Sample `image` bilinearly at (height, width, 2) float32 `points`, each (x, y)."""
    return cv2.remap(image, points, None, cv2.INTER_LINEAR, borderMode=border)


def sigmoid(logits: Logits) -> ProbabilityMap:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def logit(values: ProbabilityMap) -> Logits:
    """The inverse of `sigmoid`, clipped to ±7.6, which is 0 and 255 in 8 bits."""
    return 2 * np.arctanh((2 * values - 1).clip(-0.999, 0.999))


def to_uint8(values: ProbabilityMap) -> Uint8Plane:
    return cv2.convertScaleAbs(values, alpha=255)


def apply_gaussian_blur(image: Array, sigma: float) -> Array:
    """`sigma` is in pixels. A wide blur runs on a downsampled copy, so its cost does not grow with `sigma`."""
    width, height = get_size(image)
    step = max(int(sigma / 3), 1)
    small = resize(image, (max(width // step, 1), max(height // step, 1)))
    return resize(cv2.GaussianBlur(small, (0, 0), sigma / step), (width, height))
