"""`best` and prompts with the real SAM 2.1, which the first of these tests downloads."""

import os
import shutil
import socket
import threading
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import (
    compute_iou,
    make_moving_subject,
    read_png_directory,
    read_small_frames,
    read_video,
    run_cli_expecting_error,
    run_cli_json,
)
from vidsal_cli import UsageError, VidsalError, detect, load_model
from vidsal_cli.media.array_reader import read_array_frames
from vidsal_cli.models import sam2
from vidsal_cli.ops.image import resize
from vidsal_cli.pipeline.config import PROMPT_MODEL, ModelConfig, StreamConfig
from vidsal_cli.pipeline.runner import create_pipeline
from vidsal_cli.structures.prompt import Prompt


@pytest.fixture(scope="module")
def model():
    return load_model("best", "cpu")


@pytest.fixture
def sam_directory(model):
    return model.weight_files[-1]


@pytest.fixture
def offline_environment(tmp_path):
    return os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}


def test_best_segments_moving_object_and_leaves_blank_shot_empty(model):
    frames, masks = make_moving_subject(4, step=6)
    *maps, blank_map = [each.saliency for each in detect([*frames, np.zeros_like(frames[0])], model)]
    assert min(compute_iou(each > 0.5, mask) for each, mask in zip(maps, masks, strict=True)) > 0.95
    assert not blank_map.any()


def test_best_handles_single_tiny_image(model):
    (actual,) = detect([resize(read_small_frames(1)[0], (33, 17))], model)
    assert actual.saliency.shape == (17, 33)


def test_prompt_pipeline_tracks_box_backwards_with_sam_alone(sam_directory):
    images, masks = make_moving_subject(2, step=6)
    pipeline = create_pipeline(ModelConfig(PROMPT_MODEL, device="cpu"))

    def read_source():
        return read_array_frames(images, Fraction(1))

    prompt = Prompt(box=(42, 60, 162, 180), time_seconds=Fraction(1))
    results = pipeline.stream(read_source(), StreamConfig(objects=True, prompt=prompt, read_source=read_source))
    for result, expected in zip(results, masks, strict=True):
        assert compute_iou(result.saliency_map > 127, expected) > 0.95
        assert [each.id for each in result.objects] == [1]
    assert pipeline.weight_files == [sam_directory]
    with pytest.raises(UsageError, match="needs a prompt"):
        pipeline.stream(read_source(), StreamConfig())


def test_sam_option_needs_no_hub(sam_directory, offline_environment, video):
    shutil.copytree(sam_directory, "my sam")
    options = "--model", "best", "--sam", "my sam", "--end", 0.05, "--save-maps", "--render", "panels"
    report = run_cli_json("run", video, "-o", "out.mp4", *options, env=offline_environment)
    assert report["settings"]["model"] == "best" and report["settings"]["weights"][-1] == "my sam"
    assert len(read_video("out.mp4").frames) == 2
    assert all(0.1 < (each > 127).mean() < 0.9 for each in read_png_directory("out_maps"))


def test_cached_sam_opens_no_connection(sam_directory, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    assert load_model("best", "cpu").weight_files[-1] == sam_directory and not attempts


def test_sam_loads_on_thread_that_ends(sam_directory, monkeypatch):
    threads = []
    monkeypatch.setattr(sam2, "Sam2Propagator", lambda *_: threads.append(threading.current_thread()))
    load_model("best", sam=sam_directory)
    assert [thread.is_alive() for thread in threads] == [False]


def test_offline_error_names_repository_and_option(offline_environment, video):
    line = run_cli_expecting_error("run", video, "--model", "best", env=offline_environment)
    assert "facebook/sam2.1-hiera-tiny" in line and "--sam" in line


def test_sam_directory_without_weights_raises():
    Path("sam").mkdir()
    Path("sam/config.json").write_text("{}")
    with pytest.raises(VidsalError, match=r"^sam has no model\.safetensors"):
        load_model("best", "cpu", sam="sam")


def test_unsupported_requests_raise(model):
    with pytest.raises(UsageError, match="look_ahead=0"):
        detect(read_small_frames(1), model, look_ahead=0)
    with pytest.raises(UsageError, match="`sam` requires"):
        load_model("fast", sam="directory")
    with pytest.raises(UsageError, match="accepts no prompt"):
        model.stream([], StreamConfig(prompt=Prompt(points=((1, 1),))))
