"""Copy-paste augmentation: second subjects, static distractors, onlookers and occluders."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from vidsal_cli.core.arrays import Array, Uint8Plane
from vidsal_cli.ops.image import get_size
from vidsal_cli.training.datasets import Example
from vidsal_cli.training.example_pool import LabeledImage, choose_example, read_labeled_image
from vidsal_cli.training.flow_cache import FLOW_SIZE
from vidsal_cli.training.geometry import apply_transform, draw_transform, get_label_bounds
from vidsal_cli.training.synthetic_motion import downsample_gray

_MAX_DRAW_ATTEMPTS = 4


@dataclass
class FramePair:
    image: LabeledImage
    """Square."""
    adjacent: Uint8Plane
    """The luma of an adjacent frame, at the flow's size."""


def draw_cutout(examples: list[Example], rng: Generator) -> LabeledImage | None:
    """Return the bounding box of a random object that the image border does not truncate, if one is found."""
    for _ in range(_MAX_DRAW_ATTEMPTS if examples else 0):
        image = read_labeled_image(choose_example(examples, rng))
        corner, extent = get_label_bounds(image).astype(int)
        if extent.all() and corner.all() and (corner + extent < np.array(get_size(image)) - 1).all():
            (left, top), (right, bottom) = corner - 2, corner + extent + 2
            return np.ascontiguousarray(image[top:bottom, left:right])
    return None


def render_cutout(cutout: LabeledImage, size: int, center: Array, scale: float, rng: Generator) -> LabeledImage:
    """Draw `cutout` on a transparent square. `center` and `scale` (its longer side) are fractions of `size`."""
    cutout_size = np.array(get_size(cutout))
    extent = cutout_size.max() / scale * np.array([rng.uniform(1, 1.8), 1])  # frames are squeezed into a square
    transform = draw_transform(np.r_[cutout_size / 2 - extent / 2, extent], rng)
    transform[:, 2] -= transform[:, :2] @ (center - 0.5)
    return apply_transform(cutout, transform, size, cv2.BORDER_CONSTANT)


def paste_layer(pair: FramePair, layer: LabeledImage, shift: Array, is_salient: bool, in_front: bool = False) -> None:
    """Composite `layer` into `pair` in place, displaced by `shift` flow pixels in the adjacent frame."""
    label, coverage = cv2.extractChannel(pair.image, 3), cv2.extractChannel(layer, 3)
    if not in_front:
        coverage = cv2.multiply(coverage, 255 - label, scale=1 / 255)
    weight = coverage.astype(np.float32) / 255
    pair.image = cv2.blendLinear(layer, pair.image, weight, 1 - weight)
    pair.image[..., 3] = (
        cv2.add(label, coverage) if is_salient else cv2.subtract(label, coverage) if in_front else label
    )
    matrix = np.column_stack([np.eye(2), shift])
    gray, moved_weight = (
        cv2.warpAffine(plane, matrix, FLOW_SIZE) for plane in (downsample_gray(layer), cv2.resize(weight, FLOW_SIZE))
    )
    pair.adjacent = cv2.blendLinear(gray, pair.adjacent, moved_weight, 1 - moved_weight)


def paste_onlookers(pair: FramePair, people: list[Example], shift: Array, max_scale: float, rng: Generator) -> None:
    """Paste a row of non-salient people behind the subject, at most `max_scale` times its height."""
    size = len(pair.image)
    corner, extent = get_label_bounds(pair.image) / size
    scale = max(min(extent[1] * rng.uniform(0.4, 1) * max_scale, 0.6), 0.08)
    row_y = corner[1] + extent[1] * rng.uniform(0.05, 0.5)
    crowd = np.zeros_like(pair.image)
    for _ in range(rng.integers(1, 5)):
        if (cutout := draw_cutout(people, rng)) is not None:
            for _ in range(rng.integers(1, 3)):
                center = np.array([rng.random(), row_y + rng.normal() * 0.03])
                layer = render_cutout(cutout, size, center, scale * rng.uniform(0.85, 1.15), rng)
                cv2.copyTo(layer, (layer[..., 3] >= crowd[..., 3]).view(np.uint8), crowd)
    crowd = cv2.GaussianBlur(crowd, (0, 0), rng.uniform(0.3, 1.2))
    paste_layer(pair, crowd, shift + rng.normal(size=2) * 0.08, is_salient=False)


def paste_occluders(pair: FramePair, texture: LabeledImage, shift: Array, rng: Generator) -> None:
    """Paste a few poles and branches, cut from `texture`, in front of the subject."""
    size = len(pair.image)
    coverage = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(1, 6)):
        start = rng.random(2) * size
        end = start + rng.normal(size=2) * size * (0.3, 0.8)
        thickness = max(round(size * rng.uniform(0.008, 0.05)), 1)
        cv2.line(
            coverage, (2 * start - end).astype(int).tolist(), end.astype(int).tolist(), 255, thickness, cv2.LINE_AA
        )
    paste_layer(pair, cv2.insertChannel(coverage, texture, 3), shift * rng.uniform(1, 1.5), False, in_front=True)
