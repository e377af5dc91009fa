import csv
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error, invoke_cli_json
from tests.format1 import write_format1_file
from tests.helpers import (
    COMMAND,
    compute_iou,
    list_file_names,
    make_clip,
    make_moving_subject,
    read_png_directory,
    write_frames,
)
from vidsal_cli.models.weights import get_bundled_path, load_weights

DATA = ("--frames", "frames", "--masks", "masks", "--device", "cpu")
TINY = (*DATA, "--sizes", 64, "--batch", 2)


@pytest.fixture(autouse=True)
def background_masks():
    """The masks mark the background, which no bundled model predicts."""
    for seed, name in enumerate(("seen", "unseen")):
        frames, masks = make_moving_subject(2, (160, 120), seed=seed)
        write_frames(Path("frames", name), frames)
        write_frames(Path("masks", name), [~mask * np.uint8(255) for mask in masks])
    return [~mask for mask in masks]


def test_fine_tuning_learns_masks_and_the_weights_run(background_masks):
    schedule = ("--steps", 50, "--batch", 4, "--rate", 0.01, "--sizes", "96,96,96,192")
    record = invoke_cli_json(
        "train", "fast", *DATA, *schedule, "--init", "fast", "--hold-out", "unseen", "-o", "tuned.safetensors"
    )
    log = list(csv.DictReader(Path("tuned_run/log.csv").read_text().splitlines()))
    assert record["steps_done"] == int(log[-1]["step"]) == 50
    assert float(log[-1]["held_out_J"]) > 0.8
    assert list_file_names("tuned_run") == ["curves.png", "log.csv"]
    invoke_cli("frames", "frames/unseen", "--save-maps", "-o", "before")
    invoke_cli("frames", "frames/unseen", "--save-maps", "-o", "after", "--weights", "tuned.safetensors")
    assert compute_iou(read_png_directory("before")[1] > 127, background_masks[1]) < 0.2
    assert compute_iou(read_png_directory("after")[1] > 127, background_masks[1]) > 0.8


def test_killed_run_resumes_to_identical_weights():
    command = ("train", "fast", *TINY, "--init", "fast", "--steps", 12, "--seed", 5)
    invoke_cli(*command, "-o", "whole.safetensors")
    process = subprocess.Popen([*COMMAND, *map(str, command), "-o", "cut.safetensors", "--save-every", "0", "-q"])
    while not Path("cut_run/state.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert "other settings" in invoke_cli_expecting_error(*command, "-o", "cut.safetensors", "--batch", 3)
    assert "resuming at step" in invoke_cli(*command, "-o", "cut.safetensors").stderr
    whole, resumed = (load_weights(Path(f"{name}.safetensors")).tensors for name in ("whole", "cut"))
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)


def test_minutes_limit_stops_at_the_first_step_past_it():
    arguments = ("--init", "fast", "--minutes", 0.001, "--steps", 10_000, "-o", "w.safetensors")
    record = invoke_cli_json("train", "fast", *TINY, *arguments)
    log = list(csv.DictReader(Path("w_run/log.csv").read_text().splitlines()))
    assert record["steps_done"] == int(log[-1]["step"]) < 50


def test_format1_state_resumes():
    write_format1_file("training_state", Path("w_run/state.safetensors"))
    stored = load_file("w_run/state.safetensors")["network/encoder.conv_stem.weight"]
    completed = invoke_cli("train", "fast", *TINY, "--init", "fast", "--steps", 12, "-o", "w.safetensors")
    weights = load_weights(Path("w.safetensors"))
    assert "resuming at step 1" in completed.stderr
    assert weights.training["steps_done"] == 12
    assert weights.tensors["encoder.conv_stem.weight"] == pytest.approx(stored, abs=0.02)
    assert weights.network_name == "fast_detail_head"


def test_distilling_fast_on_cpu_keeps_its_form_and_freezes_early_blocks():
    write_format1_file("weights_fast", Path("released.safetensors"))
    schedule = ("--steps", 2, "--rate", 0.1, "--teacher", "large", "--distill-features")
    for initial_path in (get_bundled_path("fast"), Path("released.safetensors")):
        invoke_cli("train", "fast", *TINY, "--init", initial_path, *schedule, "-o", "w.safetensors")
        before, after = (load_weights(path).tensors for path in (initial_path, Path("w.safetensors")))
        assert after.keys() == before.keys()
        frozen_name, trained_name = "encoder.blocks.2.0.bn3.bias", "side.0.bias"
        assert after[frozen_name] == pytest.approx(before[frozen_name], abs=1e-6)
        assert after[trained_name] != pytest.approx(before[trained_name], abs=1e-4)


def test_large_recipe_on_cpu_freezes_early_blocks_and_updates_later_layers_faster():
    invoke_cli("train", "large", *TINY, "--init", "large", "--steps", 2, "--rate", 0.01, "-o", "w.safetensors")
    before, after = (load_weights(path).tensors for path in (get_bundled_path("large"), Path("w.safetensors")))
    changes = [
        np.abs(after[name] - before[name]).mean()
        for name in (*(f"encoder.blocks.{index}.mlp.fc1.bias" for index in (5, 6, 11)), "fuse.1.1.bias")
    ]
    assert changes[0] == pytest.approx(0, abs=1e-7)
    assert 1e-5 < 1.8 * changes[1] < changes[2] < changes[3] / 3


def test_distillation_caches_teacher_maps_and_reuses_them():
    make_clip(Path("unlabeled.mp4"), frames=2)
    distillation = ("--teacher", "large", "--unlabeled", "unlabeled.mp4", "--distill-features")
    command = ("train", "fast", *TINY, "--init", "fast", "--steps", 2, *distillation)
    assert "with 6 images" in invoke_cli(*command, "-o", "first.safetensors").stderr
    modification_times = {path: path.stat().st_mtime_ns for path in Path("flow_cache/teacher").rglob("*.png")}
    (directory,) = {path.parent for path in modification_times}
    assert [0.2 < (teacher_map > 127).mean() < 0.7 for teacher_map in read_png_directory(directory)] == [True, True]
    assert invoke_cli_json(*command, "-o", "second.safetensors")["teacher"] == "large.safetensors"
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times


def test_freeze_extractor_trains_only_the_aggregation():
    ablation = ("woRGB", *TINY, "--init", "paper", "--freeze-extractor", "--flow", "dis", "--every", 4, "--steps", 2)
    invoke_cli("train", *ablation, "-o", "w.safetensors")
    bundled, trained = load_weights(get_bundled_path("paper")).tensors, load_weights(Path("w.safetensors")).tensors
    extractor = [name for name in bundled if name.startswith("extract.")]
    assert all(np.allclose(trained[name], bundled[name], rtol=1e-3, atol=1e-7) for name in extractor)
    assert trained["aggregate.0.0.weight"].shape[1] == 13
    summary = invoke_cli_json("run", "frames/seen/000.png", "--weights", "w.safetensors", "--save-maps")
    assert (summary["settings"]["model"], summary["settings"]["refinements"]) == ("woRGB", [])


def test_calibration_moves_the_threshold_towards_the_held_out_masks():
    """Here they mark most of the frame, so a lower threshold suits them."""
    arguments = ("paper", *TINY, "--init", "paper", "--flow", "dis", "--steps", 0)
    record = invoke_cli_json("train", *arguments, "--hold-out", "unseen", "--calibrate", "-o", "w.safetensors")
    before, after = (
        load_weights(path).tensors["aggregate.2.classify.bias"]
        for path in (get_bundled_path("paper"), Path("w.safetensors"))
    )
    assert record["calibration"] < 0
    assert after - before == pytest.approx([0, -record["calibration"]], abs=1e-5)


def test_paper_recipe_defaults_to_sgd():
    """AdamW's first step would be the same size for every parameter."""
    arguments = ("paper", *TINY, "--init", "paper", "--flow", "dis", "--every", 4, "--steps", 1)
    invoke_cli("train", *arguments, "--rate", 0.5, "-o", "w.safetensors")
    before, after = (load_weights(path).tensors for path in (get_bundled_path("paper"), Path("w.safetensors")))
    change = np.abs(after["aggregate.0.1.bias"] - before["aggregate.0.1.bias"])
    assert change.std() > 0.3 * change.mean() > 0


@pytest.mark.parametrize("name", ["w.safetensors", "w_run/log.csv"])
def test_existing_user_file_needs_overwrite(name):
    Path("w_run").mkdir()
    Path(name).write_text("user data")
    command = ("train", "fast", *TINY, "--init", "fast", "--steps", 1, "-o", "w.safetensors")
    message = invoke_cli_expecting_error(*command, status=2)
    assert name in message
    assert "--overwrite" in message
    assert Path(name).read_text() == "user data"
    invoke_cli(*command, "--overwrite")
    invoke_cli(*command)
    assert "is an input" in invoke_cli_expecting_error(*command, "--init", "w.safetensors", "--overwrite", status=2)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (("fast",), "--data"),
        (("fast", "--frames", "frames"), "--masks"),
        (("fast", *DATA, "--sizes", "100"), "--sizes"),
        (("fast", *DATA, "--hold-out", "absent"), "absent"),
        (("paper", *DATA), "--init"),
        (("paper", *DATA, "--init", "fast"), "cannot start from"),
        (("contours", *DATA), "BSDS500"),
        (("fast", *DATA, "--unlabeled", "frames"), "--teacher"),
        (("fast", *DATA, "--init", "fast", "--teacher", "fast", "--distill-features"), "must be `large`"),
    ],
)
def test_invalid_request_names_the_cause(arguments, expected_text):
    assert expected_text in invoke_cli_expecting_error("train", *arguments, "-o", "w.safetensors", status=2)
