"""Training images with no salient object."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from vidsal_cli.ops.image import get_size, resize
from vidsal_cli.training.example_pool import LabeledImage
from vidsal_cli.training.geometry import apply_transform, draw_log_uniform, draw_transform, get_label_bounds

_MIN_CROP_PIXELS = 96
_CHARACTERS = list(string.ascii_letters + string.digits + " " * 10)


def remove_object(image: LabeledImage) -> LabeledImage:
    """Inpaint the labeled object with a blur of its surroundings, and clear the label."""
    hole = cv2.dilate(cv2.extractChannel(image, 3), np.ones((7, 7), np.uint8))
    known = cv2.resize(image, (32, 32), interpolation=cv2.INTER_NEAREST).astype(np.float32)
    known[..., 3] = 1
    known *= cv2.resize(hole, (32, 32), interpolation=cv2.INTER_NEAREST)[..., None] == 0
    blurred = cv2.GaussianBlur(known, (0, 0), 1.5) + 0.02 * cv2.GaussianBlur(known, (0, 0), 8)
    fill = cv2.resize((blurred / (blurred[..., 3:] + 1e-9)).astype(np.uint8), get_size(hole))
    background = cv2.copyTo(fill, hole, image.copy())
    background[..., 3] = 0
    return background


def crop_background(image: LabeledImage, size: int, rng: Generator) -> LabeledImage | None:
    """Resize the largest margin beside the object's bounding box to `size` square, or return None if all are thin."""
    corner, extent = get_label_bounds(image).astype(int)
    (left, top), (right, bottom) = np.maximum(corner - 4, 0), corner + extent + 4
    margins = (image[:, :left], image[:, right:], image[:top], image[bottom:])
    margin = max(margins, key=lambda part: min(part.shape[:2]))
    if min(margin.shape[:2]) < _MIN_CROP_PIXELS:
        return None
    margin_size = np.array(get_size(margin))
    crop_size = np.minimum(margin_size, margin_size.min() * np.array([2.2, 1.6]))
    crop = np.r_[rng.random(2) * (margin_size - crop_size), crop_size]
    background = apply_transform(np.ascontiguousarray(margin), draw_transform(crop, rng), size)
    background[..., 3] = 0
    return background


def draw_title_card(size: int, rng: Generator) -> LabeledImage:
    """Return up to four lines of random text on a flat color or a gradient."""
    corners = rng.integers(256, size=3) * (rng.random() < 0.6) + rng.normal(size=(2, 2, 3)) * rng.choice([0, 30])
    card = cv2.resize(corners.clip(0, 255).astype(np.uint8), (640, 360))
    color = ((card.mean((0, 1)) + rng.uniform(90, 166, 3)) % 256 if rng.random() < 0.5 else np.full(3, 255.0)).tolist()
    baseline = rng.uniform(20, 180)
    for _ in range(rng.integers(5)):
        text = "".join(rng.choice(_CHARACTERS, rng.integers(3, 20)))
        font, scale, thickness = int(rng.integers(8)), draw_log_uniform(rng, 0.6, 3), int(rng.integers(1, 6))
        (width, height), _ = cv2.getTextSize(text, font, scale, thickness)
        baseline += height * rng.uniform(1.2, 2)
        cv2.putText(card, text, (max(320 - width // 2, 0), int(baseline)), font, scale, color, thickness, cv2.LINE_AA)
    return np.dstack([resize(card, (size, size)), np.zeros((size, size), np.uint8)])
