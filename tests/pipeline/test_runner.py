import math
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.helpers import SAMPLE, compute_iou, make_moving_subject, make_saliency_frames, read_small_frames
from tests.stages.records import make_frames
from vidsal_cli import detect, load_model
from vidsal_cli.models.weights import get_bundled_path
from vidsal_cli.pipeline.config import MODEL_NAMES, STAGE_NAMES, ModelConfig, StreamConfig
from vidsal_cli.pipeline.postprocess import postprocess_maps
from vidsal_cli.pipeline.presets import PRESETS, PipelinePreset
from vidsal_cli.pipeline.runner import Pipeline
from vidsal_cli.stages.postprocess_config import PostprocessConfig


@pytest.fixture(scope="module")
def model():
    return load_model("fast", "cpu")


def test_public_names_select_every_preset_and_disable_every_stage():
    assert set(PRESETS) == set(MODEL_NAMES)
    for preset in PRESETS.values():
        assert preset.remove_stages(frozenset(STAGE_NAMES)) == PipelinePreset(preset.architecture, detects_shots=False)


@pytest.mark.parametrize("look_ahead", [0, 1, 6])
def test_detect_yields_all_frames_before_source_error(model, look_ahead):
    def read_frames():
        yield from make_moving_subject(15, (160, 120), step=1)[0]
        raise OSError("camera disconnected")

    results = detect(read_frames(), model, look_ahead=look_ahead, objects=True)
    assert [next(results).index for _ in range(15)] == list(range(15))
    with pytest.raises(OSError, match="camera disconnected"):
        next(results)


def test_open_iterators_print_nothing_at_interpreter_exit():
    script = (
        "import itertools, sys, numpy, vidsal_cli\n"
        "frames = itertools.cycle(numpy.random.default_rng(0).integers(0, 255, (2, 64, 64, 3), numpy.uint8))\n"
        "streams = [vidsal_cli.detect(source, device='cpu') for source in (frames, sys.argv[1])]\n"
        "streams.append(vidsal_cli.detect(sys.argv[1], device='cpu', look_ahead=0))\n"
        "print([next(stream).index for stream in streams])"
    )
    repository = Path(__file__).parents[2]
    process = subprocess.run(
        [sys.executable, "-c", script, SAMPLE], capture_output=True, text=True, timeout=120, cwd=repository
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, "[0, 0, 0]\n", "")


@pytest.mark.parametrize("frame_rate", [24, 60, 240])
def test_detect_segments_object_at_any_frame_rate(model, frame_rate):
    count = frame_rate // 4
    images, masks = make_moving_subject(count, step=np.diff(np.arange(count + 1) * 120 // frame_rate))
    results = detect(images, model, fps=frame_rate)
    assert min(compute_iou(item.saliency > 0.5, mask) for item, mask in zip(results, masks, strict=True)) > 0.88


def test_detect_gives_empty_map_for_blank_shot(model):
    blank = np.random.default_rng(0).integers(14, 18, (120, 160, 3), np.uint8)
    results = detect([*read_small_frames(2), blank, blank], model)
    assert [item.saliency.any() for item in results] == [True, True, False, False]


@pytest.mark.parametrize("frame_rate", [5, 30])
def test_maps_depend_only_on_declared_context(model, frame_rate):
    margin = math.floor(model.get_context_seconds(Fraction(frame_rate)) * frame_rate)
    frames = make_frames(make_moving_subject(2 * margin + 7, (160, 120), step=1)[0], frame_rate)
    expected = [item.saliency_map for item in model.stream(frames)]
    for index in range(margin + 1, margin + 5):
        actual = list(model.stream(frames[index - margin : index + margin + 1]))
        assert np.array_equal(actual[margin].saliency_map, expected[index])
    assert not np.array_equal(actual[0].saliency_map, expected[index - margin])


@pytest.mark.parametrize(("device", "expected"), [("cpu", "fast"), ("cuda:0", "large"), ("mps", "large")])
def test_default_model_depends_on_device(monkeypatch, device, expected):
    monkeypatch.setattr("vidsal_cli.pipeline.runner.resolve_device", lambda name: device)
    monkeypatch.setattr("vidsal_cli.models.loader.create_segmenter", lambda weights, device: weights.architecture)
    pipeline = Pipeline(ModelConfig(without=frozenset({"edges"})))
    assert pipeline.model == pipeline.segmenter == expected


def test_large_weight_file_selects_large_and_segments_object():
    pipeline = load_model(weights=get_bundled_path("large"), device="cpu")
    images, masks = make_moving_subject(2)
    assert pipeline.model == "large"
    assert compute_iou(next(detect(images, pipeline)).saliency > 0.5, masks[0]) > 0.9


def test_adjacent_flow_points_to_previous_frame_despite_keyframe_skipping(model):
    frames = make_frames(make_moving_subject(6, step=1)[0])
    assert [item.reference_index for item in model.stream(frames)] != [1, 0, 1, 2, 3, 4]
    results = model.stream(frames, StreamConfig(adjacent_flow=True))
    assert [item.reference_index for item in results] == [1, 0, 1, 2, 3, 4]


def test_postprocess_maps_returns_maps_unchanged_by_default():
    maps = list(np.random.default_rng(0).integers(0, 256, (3, 20, 30), np.uint8))
    pairs = [(item.frame, item.saliency_map) for item in make_saliency_frames(maps)]
    assert np.array_equal([item.saliency_map for item in postprocess_maps(pairs, StreamConfig())], maps)


def test_postprocess_maps_tracks_objects_and_detects_shots():
    images, masks = make_moving_subject(3, (160, 120))
    pairs = zip(make_frames([*images, *read_small_frames(1)]), np.uint8([*masks, masks[-1]]) * 255, strict=True)
    results = list(postprocess_maps(pairs, StreamConfig(PostprocessConfig(object_ids=frozenset({1})))))
    assert [(item.frame.shot, item.saliency_map.any()) for item in results] == [(0, True)] * 3 + [(1, False)]


def test_matte_weights_alone_keep_the_default_model():
    assert load_model(device="cpu", weights=get_bundled_path("matte")).get_description()["model"] == "fast"


def test_best_accepts_fast_weights():
    path = get_bundled_path("fast")
    assert load_model("best", "cpu", weights=path, without="consensus").weight_files == [path]


def test_fast_map_is_zero_far_from_the_subject(model):
    frames, masks = make_moving_subject(4)
    for result, mask in zip(detect(frames, model), masks, strict=True):
        is_far = cv2.dilate(mask.view(np.uint8), np.ones((41, 41), np.uint8)) == 0
        assert result.saliency[is_far].max() == 0
