"""Random crops and geometric transforms of training images."""

import cv2
import numpy as np
from numpy.random import Generator

from vidsal_cli.core.arrays import Array, Flow
from vidsal_cli.ops.image import get_size, resize
from vidsal_cli.training.example_pool import LabeledImage

type Crop = Array
"""Left, top, width and height, as floats in source pixels. It may extend past the source."""

_ASPECT_RATIOS, _ASPECT_PROBABILITIES = (16 / 9, 4 / 3, 1, 9 / 16), (0.46, 0.22, 0.2, 0.12)
_MAX_UNFILTERED_SCALE = 1.4


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def get_label_bounds(image: LabeledImage) -> Array:
    """Return [[left, top], [width, height]] of the label, as floats. All are zero for an empty label."""
    return np.reshape(cv2.boundingRect((image[::2, ::2, 3] > 127).view(np.uint8)), (2, 2)) * 2.0


def draw_crop(image: LabeledImage, is_video: bool, rng: Generator) -> Crop:
    """A still's crop may extend past the borders that its object does not touch."""
    size = np.array(get_size(image), float)
    corner, extent = get_label_bounds(image)
    aspect = rng.choice(_ASPECT_RATIOS, p=_ASPECT_PROBABILITIES) * draw_log_uniform(rng, 0.9, 1.1)
    shape, mode = np.array([aspect, 1]), rng.random()
    if extent.all() and mode < (0.35 if is_video else 0.15):  # a region of interest around the object
        crop = np.maximum(extent * rng.uniform(1.08, 1.7, 2), size * rng.uniform(0.2, 0.45))
        crop = np.minimum(np.maximum(crop, crop[::-1] * 0.55), size)
    elif extent.all() and not is_video and mode < 0.25:  # a close-up of the object's upper part
        crop = shape * min(max(extent[0] / aspect * rng.uniform(0.7, 1.3), size[1] * 0.4), *(size / shape))
        start = corner + np.array([(extent[0] - crop[0]) * rng.uniform(0.2, 0.8), -crop[1] * rng.uniform(-0.05, 0.2)])
        return np.r_[start.clip(0, np.maximum(size - crop, 0)), crop]
    elif extent.all() and not is_video and mode < 0.57:  # zoom out
        crop = shape * (size / shape).max() * draw_log_uniform(rng, 0.9, 2.2)
        touches_start, touches_end = corner < 4, corner + extent > size - 4
        crop = np.where(touches_start & touches_end, np.minimum(crop, size), crop)
        start = np.where(touches_start, 0, np.where(touches_end, 1, rng.random(2))) * (size - crop)
        return np.r_[start, crop]
    elif mode < 0.82:  # nearly the whole image
        crop = size * rng.uniform(0.8, 1, 2)
        return np.r_[rng.random(2) * (size - crop), crop]
    else:
        crop = shape * (size / shape).min() * rng.uniform(0.7, 1)
    center = corner + extent / 2 if extent.all() else rng.random(2) * size
    start = center - crop / 2 + rng.normal(size=2) * np.maximum(crop - extent, 0.2 * crop) * 0.2
    return np.r_[start.clip(0, np.maximum(size - crop, 0)), crop]


def draw_transform(crop: Crop, rng: Generator) -> Array:
    """Return a 2×3 affine map from output coordinates in -0.5..0.5 to source coordinates, with rotation and flip."""
    angle = rng.normal() * 0.1 * (rng.random() < 0.4)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.column_stack([rotation * crop[2:] * (rng.choice([-1, 1]), 1), crop[:2] + crop[2:] / 2])


def apply_transform(
    image: Array, transform: Array, size: int, border: int = cv2.BORDER_REFLECT, output: Array | None = None
) -> Array:
    """Resample `image` to `size` square, with the antialiasing that frames get at inference."""
    scales = np.hypot(*transform[:, :2]) / size
    source_size = np.array(get_size(image))
    width, height = np.ceil(source_size / np.where(scales > _MAX_UNFILTERED_SCALE, scales, 1)).astype(int).tolist()
    offset = 0.5 / size - 0.5
    matrix = (
        np.diag((width, height) / source_size) @ transform @ [[1 / size, 0, offset], [0, 1 / size, offset], [0, 0, 1]]
    )
    matrix[:, 2] -= 0.5
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(resize(image, (width, height)), matrix, (size, size), output, flags, border)


def rotate_image(image: Array, quarter_turns: int, flip: bool) -> Array:
    """Rotate counterclockwise, then flip horizontally."""
    rotated = np.rot90(image, quarter_turns)
    return np.ascontiguousarray(rotated[:, ::-1] if flip else rotated)


def rotate_flow(flow: Flow, quarter_turns: int, flip: bool) -> Flow:
    """Apply `rotate_image` to both the grid and the vectors."""
    u, v = flow[..., 0], flow[..., 1]
    for _ in range(quarter_turns):
        u, v = v, -u
    return rotate_image(np.dstack([-u if flip else u, v]), quarter_turns, flip)
