"""Training samples of `fast` and `large`. Flow is estimated after augmentation, so it has realistic errors."""

import cv2
import numpy as np
from numpy.random import Generator

from vidsal_cli.core.arrays import Array, Flow
from vidsal_cli.flow import create_flow_estimator
from vidsal_cli.flow.camera_motion import compensate_camera_motion
from vidsal_cli.flow.opencv import UltrafastDisFlow
from vidsal_cli.media.images import read_image
from vidsal_cli.ops.image import get_size, resize, resize_flow
from vidsal_cli.training.copy_paste import (
    FramePair,
    draw_cutout,
    paste_layer,
    paste_occluders,
    paste_onlookers,
    render_cutout,
)
from vidsal_cli.training.datasets import Example
from vidsal_cli.training.empty_scenes import crop_background, draw_title_card, remove_object
from vidsal_cli.training.example_pool import ExamplePool, LabeledImage, Sample, read_labeled_image
from vidsal_cli.training.flow_cache import FLOW_SIZE, ZERO_FLOW
from vidsal_cli.training.geometry import apply_transform, draw_crop, draw_log_uniform, draw_transform
from vidsal_cli.training.synthetic_motion import downsample_gray, downsample_label, synthesize_adjacent_frame

_MIN_ACTING_SPEED = 0.3
"""The mean speed relative to the camera, in flow pixels, from which a subject outranks static objects."""


def draw_motion_sample(pool: ExamplePool, size: int, rng: Generator) -> Sample:
    example = pool.draw_example(rng)
    has_flow = rng.random() > (0.08 if example.neighbors else 0.2)
    source, mode = read_labeled_image(example), rng.random()
    if mode < 0.008:
        pair = _animate_still(draw_title_card(size, rng), rng)
    elif mode < 0.2 and not example.is_full_body and (background := crop_background(source, size, rng)) is not None:
        pair = _animate_still(background, rng)
        if mode > 0.08:  # otherwise the scene stays empty
            scale = draw_log_uniform(rng, 0.08, 0.7) if has_flow else rng.uniform(0.3, 0.8)
            examples = pool.people if pool.people and rng.random() < 0.3 else pool.stills
            _paste_object(pair, examples, scale, rng.normal(size=2) * 1.8, True, rng)
    else:
        pair = _crop_frame_pair(example, source, size, rng)
        _add_objects(pair, pool, has_flow, rng)
    _degrade(pair, rng)
    flow = _estimate_flow(pair, pool.flow_cache.method, rng) if has_flow else ZERO_FLOW
    return {"image": pair.image, "flow": compensate_camera_motion(flow) if has_flow else flow}


def _animate_still(image: LabeledImage, rng: Generator) -> FramePair:
    return FramePair(image, synthesize_adjacent_frame(image, rng))


def _crop_frame_pair(example: Example, source: LabeledImage, size: int, rng: Generator) -> FramePair:
    crop = draw_crop(source, bool(example.neighbors), rng)
    transform = draw_transform(crop, rng)
    if (crop[2:] > np.array(get_size(source)) + 1).any():  # reflecting the border must not duplicate the object
        image = apply_transform(remove_object(source), transform, size)
        image = apply_transform(source, transform, size, cv2.BORDER_TRANSPARENT, image)
    else:
        image = apply_transform(source, transform, size)
    if not example.neighbors:
        return _animate_still(image, rng)
    neighbor = read_image(example.neighbors[int(len(example.neighbors) * rng.random() ** 1.6)])[0]
    gray = resize(cv2.cvtColor(neighbor, cv2.COLOR_RGB2GRAY), get_size(source))
    return FramePair(image, resize(apply_transform(gray, transform, size), FLOW_SIZE))


def _add_objects(pair: FramePair, pool: ExamplePool, has_flow: bool, rng: Generator) -> None:
    """A subject that moves outranks smaller static objects and people, but not a person who is as prominent."""
    label, mode = downsample_label(pair.image), rng.random()
    if mode > 0.42 or not 0.01 < (area_fraction := float(label.mean())) < 0.5:
        return
    flow = UltrafastDisFlow().estimate_flow(downsample_gray(pair.image), pair.adjacent)
    camera = np.median(flow[::4, ::4], (0, 1))
    is_acting = has_flow and np.average(np.linalg.norm(flow - camera, axis=2), weights=label) > _MIN_ACTING_SPEED
    if mode < 0.05:
        _paste_object(pair, pool.stills, rng.uniform(0.3, 0.7), rng.normal(size=2) * 1.5, True, rng)
    elif mode < 0.09 and area_fraction < 0.2:
        shift = camera + rng.normal(size=2) * rng.choice([0.05, 1])
        _paste_object(pair, pool.people, rng.uniform(0.65, 1), shift, True, rng)
    elif mode < 0.14:
        if (texture := crop_background(read_labeled_image(pool.draw_example(rng)), len(pair.image), rng)) is not None:
            paste_occluders(pair, texture, camera, rng)
    elif mode < 0.3:
        paste_onlookers(pair, pool.people, camera, 1 if is_acting else 0.5, rng)
    elif is_acting:
        _paste_object(pair, pool.stills, min(0.55, area_fraction**0.5 * rng.uniform(0.7, 1.5)), camera, False, rng)


def _paste_object(
    pair: FramePair, examples: list[Example], scale: float, shift: Array, is_salient: bool, rng: Generator
) -> None:
    if (cutout := draw_cutout(examples, rng)) is not None:
        center = np.array([rng.uniform(0.12, 0.88), 0.5 + rng.uniform(-0.4, 0.5) * (1 - scale)])
        paste_layer(pair, render_cutout(cutout, len(pair.image), center, scale, rng), shift, is_salient)


def _degrade(pair: FramePair, rng: Generator) -> None:
    """Apply motion blur, JPEG compression, letterboxing and sensor noise, each at random."""
    if rng.random() < 0.1:
        kernel, (x, y) = np.zeros((9, 9), np.float32), rng.integers(9, size=2).tolist()
        cv2.line(kernel, (x, y), (8 - x, 8 - y), 1)
        pair.image = cv2.filter2D(pair.image, -1, kernel / kernel.sum())
    if rng.random() < 0.15:
        encoded = cv2.imencode(".jpg", pair.image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 75))])[1]
        pair.image[..., :3] = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    if rng.random() < 0.06:
        axis, limit = int(rng.integers(2)), rng.uniform(0.5, 0.9)
        for array in (pair.image, pair.adjacent):
            array.swapaxes(0, axis)[np.abs(np.linspace(-1, 1, len(array))) > limit] = 0
    if rng.random() < 0.5:
        pair.adjacent = cv2.add(pair.adjacent, rng.integers(3, size=FLOW_SIZE, dtype=np.uint8))


def _estimate_flow(pair: FramePair, method: str, rng: Generator) -> Flow:
    """A quarter of the flows have a lower resolution, like a crop of a whole frame's flow."""
    estimator = UltrafastDisFlow() if method == "dis" and rng.random() < 0.3 else create_flow_estimator(method)
    size = int(estimator.input_size * (rng.choice([0.5, 0.75]) if rng.random() < 0.25 else 1))
    frame, adjacent = (
        cv2.cvtColor(resize(gray, (size, size)), cv2.COLOR_GRAY2RGB)
        for gray in (downsample_gray(pair.image), pair.adjacent)
    )
    return resize_flow(estimator([frame], [adjacent])[0], FLOW_SIZE)
