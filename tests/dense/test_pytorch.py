"""The torch primitives and the pipeline on them, against OpenCV's. CPU tensors stand in for a GPU's."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from tests.helpers import SAMPLE, compute_mean_difference, make_moving_subject, make_texture
from tests.stages.records import make_frames
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.dense import OPENCV_OPS
from vidsal_cli.dense.pytorch import TorchOps
from vidsal_cli.media.sources import open_reader
from vidsal_cli.models.backends.pytorch import TorchSegmenter
from vidsal_cli.ops.boxes import Box
from vidsal_cli.pipeline.config import ModelConfig, StreamConfig
from vidsal_cli.pipeline.runner import Pipeline
from vidsal_cli.structures.color import BT709
from vidsal_cli.structures.pixels import UINT8


@pytest.fixture
def ops(device, monkeypatch):
    # A CUDA tensor raises on an implicit conversion to NumPy.
    monkeypatch.setattr(torch.Tensor, "__array__", lambda *arguments, **options: pytest.fail("implicit download"))
    return TorchOps(device)


def make_maps(rng, size, count=3):
    return np.stack([cv2.resize(4 * rng.standard_normal((5, 6), np.float32), size) for _ in range(count)])


def draw_size(rng):
    return tuple(rng.integers(40, 200, 2).tolist())


def draw_box(rng, size):
    start = rng.integers(0, np.floor_divide(size, 4)) * 2
    return Box(*start.tolist(), *rng.integers(start + 8, np.add(size, 1)).tolist())


def convert_to_yuv(frame):
    return replace(frame, pixels=frame.pixels.convert(BT709, UINT8, to_yuv=True))


MAP_OPERATIONS = {
    "flip": lambda ops, maps, rng: ops.flip(maps),
    "rectify": lambda ops, maps, rng: ops.rectify(maps),
    "dilate": lambda ops, maps, rng: ops.dilate(maps, int(rng.integers(1, 4))),
    "upsample": lambda ops, maps, rng: ops.resize(maps, tuple(np.add(draw_size(rng), 200).tolist())),
    "downsample": lambda ops, maps, rng: ops.resize(maps, tuple(rng.integers(21, 34, 2).tolist())),
    "resample": lambda ops, maps, rng: ops.resample(
        maps, *([draw_box(rng, (90, 60)) for _ in maps] for _ in range(2)), draw_size(rng)
    ),
    "warp": lambda ops, maps, rng: ops.warp(
        maps, ops.stack(list(np.stack([make_maps(rng, (40, 30)) for _ in range(2)], 3)))
    ),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", MAP_OPERATIONS)
def test_map_operation_matches_opencv(ops, name, seed):
    maps = list(make_maps(rng := np.random.default_rng(seed), draw_size(rng)))
    actual, expected = (
        each.download(MAP_OPERATIONS[name](each, each.stack(maps), np.random.default_rng([seed, 1])))
        for each in (ops, OPENCV_OPS)
    )
    # OpenCV downsamples in several steps.
    np.testing.assert_allclose(actual, expected, atol=0.25 if name == "downsample" else 0.005, strict=True)


def test_convert_to_maps_matches_opencv(ops):
    logits = list(make_maps(np.random.default_rng(0), (40, 40)))
    actual, expected = (each.convert_to_maps(each.stack(logits), (121, 67)) for each in (ops, OPENCV_OPS))
    assert np.abs(actual.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("seed", range(6))
def test_frame_operations_match_opencv(ops, seed):
    rng = np.random.default_rng(seed)
    size = draw_size(rng)
    frames = make_frames([cv2.resize(make_texture(rng, 12, 12), size) for _ in range(3)])
    frames = list(map(convert_to_yuv, frames)) if seed else frames
    boxes = [draw_box(rng, size) for _ in frames]
    actual, expected = (each.download(each.crop_and_resize(frames, boxes, 64)) for each in (ops, OPENCV_OPS))
    assert actual.dtype == np.uint8 and compute_mean_difference(actual, expected) < 0.7
    assert np.array_equal(ops.download(ops.get_luma(frames)), OPENCV_OPS.get_luma(frames))


def create_pipeline(monkeypatch, ops, without=()):
    with monkeypatch.context() as patch:
        patch.setattr("vidsal_cli.pipeline.runner.create_dense_ops", lambda device: ops)
        patch.setattr("vidsal_cli.models.loader.create_segmenter", TorchSegmenter)
        pipeline = Pipeline(ModelConfig("fast", device=ops.device, without=frozenset(without)))
    pipeline.segmenter.batch_size = 8
    return pipeline


def make_video_frames():
    return [convert_to_yuv(frame) for frame in make_frames(make_moving_subject(7, (480, 270), step=1)[0])]


def make_mixed_frames():
    """Two sizes, an alpha channel and a blank frame."""
    images = [*make_moving_subject(2, (200, 150))[0], *make_moving_subject(2, (161, 121))[0]]
    first, *others = make_frames([*images, np.zeros_like(images[-1])])
    return [replace(first, alpha=np.full((150, 200), 200, np.uint8)), *others]


@pytest.mark.parametrize(
    ("read_frames", "without"), [(make_video_frames, ()), (make_video_frames, ("edges",)), (make_mixed_frames, ())]
)
def test_pipeline_matches_opencv(monkeypatch, ops, read_frames, without):
    expected = list(Pipeline(ModelConfig("fast", device="cpu", without=frozenset(without))).stream(read_frames()))
    actual = list(create_pipeline(monkeypatch, ops, without).stream(read_frames()))
    assert expected[0].saliency_map.max() >= 200
    for item, expected_item in zip(actual, expected, strict=True):
        assert compute_mean_difference(item.saliency_map, expected_item.saliency_map) < 0.25
        assert not item.frame.device_planes


def test_pipeline_uploads_each_plane_at_most_once_and_creates_no_tensor_on_default_device(monkeypatch, ops):
    pipeline, frames, uploaded_ids = create_pipeline(monkeypatch, ops), make_video_frames(), []
    plane_ids, stack = {id(plane) for frame in frames for plane in frame.pixels.planes}, ops.stack

    def record_uploads(arrays):
        uploaded_ids.extend(id(array) for array in arrays if id(array) in plane_ids)
        return stack(arrays)

    monkeypatch.setattr(ops, "stack", record_uploads)
    with torch.device("meta"):  # applies to this thread alone, hence `look_ahead=0`
        assert all(item.saliency_map.any() for item in pipeline.stream(frames, StreamConfig(look_ahead=0)))
    assert sorted(uploaded_ids) == sorted(plane_ids)


def test_pipeline_reports_exhausted_device_memory(monkeypatch, ops):
    def raise_out_of_memory(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(ops, "resize_frames", raise_out_of_memory)
    with pytest.raises(VidsalError, match="is out of memory"):
        list(create_pipeline(monkeypatch, ops).stream(open_reader(SAMPLE).frames()))
