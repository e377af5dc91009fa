import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from tests.helpers import make_moving_subject, read_small_frames, write_frames
from vidsal_cli.core.progress import no_progress
from vidsal_cli.flow import create_flow_estimator
from vidsal_cli.models.networks.layers import Prediction
from vidsal_cli.training.copy_paste import FramePair, paste_occluders, paste_onlookers
from vidsal_cli.training.datasets import list_directory_examples
from vidsal_cli.training.empty_scenes import crop_background
from vidsal_cli.training.example_pool import ExamplePool, read_labeled_image
from vidsal_cli.training.flow_cache import FlowCache
from vidsal_cli.training.geometry import apply_transform, rotate_flow, rotate_image
from vidsal_cli.training.losses import compute_balanced_loss, compute_region_loss
from vidsal_cli.training.motion_samples import draw_motion_sample
from vidsal_cli.training.samples import draw_paper_sample, draw_still_sample
from vidsal_cli.training.synthetic_motion import downsample_gray


@pytest.fixture
def pool():
    """Two video frames and a still, whose subject is much brighter than the background."""
    frames, masks = make_moving_subject(2)
    for frame, mask in zip(frames, masks, strict=True):
        frame[mask] = frame[mask] // 5 + 200
    write_frames(Path("frames/clip"), frames)
    write_frames(Path("frames/still"), frames[:1])
    for name in ("clip", "still"):
        write_frames(Path("masks", name), [mask * np.uint8(255) for mask in masks])
    examples, cache = list_directory_examples(Path("frames"), Path("masks")), FlowCache(Path("cache"), "dis")
    cache.fill(examples, "cpu", no_progress)
    return ExamplePool([*examples[:2], replace(examples[2], is_full_body=True)], 0.4, cache)


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("flip", [False, True])
def test_rotate_flow_matches_flow_of_rotated_frames(quarter_turns, flip):
    scene, estimator = read_small_frames(1, (340, 340))[0], create_flow_estimator("dis")
    pair = scene[:320, :320], scene[2:322, 7:327]
    expected = estimator(*([rotate_image(frame, quarter_turns, flip)] for frame in pair))[0]
    actual = rotate_flow(estimator([pair[0]], [pair[1]])[0], quarter_turns, flip)
    assert np.median(actual, (0, 1)) == pytest.approx(np.median(expected, (0, 1)), abs=0.2)


@pytest.mark.parametrize("size", [32, 16])
def test_apply_transform_of_whole_image_equals_area_resize(size):
    image = np.random.default_rng(0).random((32, 32, 3), np.float32)
    expected = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    assert apply_transform(image, np.array([[32.0, 0, 16], [0, 32, 16]]), size) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("draw_sample", [draw_motion_sample, draw_paper_sample, draw_still_sample])
def test_sampled_labels_stay_aligned_with_the_subject(pool, draw_sample):
    correlations = []
    for seed in range(60):
        sample = draw_sample(pool, 64, np.random.default_rng(seed))
        assert {name: (array.shape, array.dtype) for name, array in sample.items()} == {
            "image": ((64, 64, 4), np.uint8),
            "flow": ((160, 160, 2), np.float32),
        }
        assert np.isfinite(sample["flow"]).all()
        if (label := sample["image"][..., 3]).std() > 25:
            correlations.append(np.corrcoef(label.ravel(), sample["image"][..., :3].mean(2).ravel())[0, 1])
    assert np.median(correlations) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_onlookers_are_unlabeled_and_behind_the_subject(pool, seed):
    image = cv2.resize(read_labeled_image(pool.examples[0]), (128, 128))
    pair, is_subject = FramePair(image.copy(), downsample_gray(image)), image[..., 3] == 255
    paste_onlookers(pair, pool.people, np.zeros(2), 1, np.random.default_rng(seed))
    assert np.array_equal(pair.image[..., 3], image[..., 3])
    assert np.array_equal(pair.image[is_subject], image[is_subject])
    assert (pair.image[..., 0] > 190).sum() > (image[..., 0] > 190).sum()


def test_occluders_remove_the_label_where_they_cover_the_subject():
    image = np.full((128, 128, 4), 255, np.uint8)
    pair = FramePair(image, downsample_gray(image))
    paste_occluders(pair, np.zeros_like(image), np.zeros(2), np.random.default_rng(0))
    assert pair.image[..., 3].min() == 0
    assert pair.image[..., 3] == pytest.approx(pair.image[..., 0].astype(int), abs=1)


@pytest.mark.parametrize("seed", range(4))
def test_crop_background_excludes_the_subject(pool, seed):
    background = crop_background(read_labeled_image(pool.examples[0]), 64, np.random.default_rng(seed))
    assert background[..., :3].max() < 190


def test_flow_cache_recomputes_only_changed_frames(pool):
    for path in Path("cache").rglob("*.npy"):
        os.utime(path, (0, 0))
    pool.flow_cache.fill(pool.examples, "cpu", no_progress)
    assert [path.stat().st_mtime for path in Path("cache").rglob("*.npy")] == [0, 0]
    write_frames(Path("frames/clip"), make_moving_subject(2, step=0)[0])
    pool.flow_cache.fill(pool.examples, "cpu", no_progress)
    assert np.abs(pool.flow_cache.read(pool.examples[1])).max() < 0.01


def test_balanced_loss_weighs_both_classes_equally():
    label, logits = torch.zeros(1, 1, 10, 10), torch.zeros(1, 1, 10, 10, requires_grad=True)
    label[..., :1] = 1
    loss = compute_balanced_loss(Prediction(logits, [], None), label)
    loss.backward()
    assert loss.item() == pytest.approx(2 * 0.9 * 0.1 * np.log(2))
    assert logits.grad.sum().item() == pytest.approx(0, abs=1e-7)


def test_region_loss_is_minimal_at_a_soft_label():
    label = torch.rand(1, 1, 16, 16, generator=torch.manual_seed(0)) * 0.8 + 0.1
    losses = [compute_region_loss(Prediction(label.logit() * gain, [], None), label) for gain in (0.8, 1, 1.2)]
    assert losses[1] < min(losses[0], losses[2])


def test_video_frame_is_drawn_in_proportion_to_its_weight(pool):
    first, second, _ = pool.examples
    weighted_pool, rng = ExamplePool([first, replace(second, weight=3)], 0, pool.flow_cache), np.random.default_rng(0)
    assert np.mean([weighted_pool.draw_example(rng) == first for _ in range(2000)]) == pytest.approx(0.25, abs=0.03)
