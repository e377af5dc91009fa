"""Training samples of `paper` and of its two still-image networks."""

import numpy as np
from numpy.random import Generator

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.ops.image import get_size, resize
from vidsal_cli.training.datasets import Example
from vidsal_cli.training.example_pool import ExamplePool, Sample, read_labeled_image
from vidsal_cli.training.flow_cache import ZERO_FLOW
from vidsal_cli.training.geometry import apply_transform, draw_transform, rotate_flow, rotate_image


def create_plain_sample(pool: ExamplePool, example: Example, size: int) -> Sample:
    """Return the whole frame, without augmentation."""
    return {"image": resize(read_labeled_image(example), (size, size)), "flow": pool.flow_cache.read(example)}


def draw_paper_sample(pool: ExamplePool, size: int, rng: Generator) -> Sample:
    """Apply the paper's augmentation: flips and quarter turns."""
    example = pool.draw_example(rng)
    sample = create_plain_sample(pool, example, size)
    if pool.side_maps:
        sample["side_maps"] = resize(pool.side_maps[example].astype(np.float32), (size, size))
    quarter_turns, flip = int(rng.integers(4)), rng.random() < 0.5
    return {
        name: (rotate_flow if name == "flow" else rotate_image)(array, quarter_turns, flip)
        for name, array in sample.items()
    }


def draw_still_sample(pool: ExamplePool, size: int, rng: Generator) -> Sample:
    image = read_labeled_image(pool.draw_example(rng))
    extent = np.array(get_size(image)) * rng.uniform(0.75, 1.15, 2)
    crop = np.r_[rng.random(2) * (get_size(image) - extent), extent]
    return {"image": apply_transform(image, draw_transform(crop, rng), size), "flow": ZERO_FLOW}


def draw_contour_sample(pool: ExamplePool, size: int, rng: Generator) -> Sample:
    """Crop without resampling, as the labeled contours are one pixel wide."""
    example = pool.draw_example(rng)
    image = read_labeled_image(example)
    if min(get_size(image)) < size:
        raise VidsalError(f"{example.frame} is smaller than the training size, {size}")
    top, left = (rng.integers(length - size + 1) for length in image.shape[:2])
    return {
        "image": rotate_image(image[top : top + size, left : left + size], int(rng.integers(4)), rng.random() < 0.5)
    }
