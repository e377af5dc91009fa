"""Prompts through the CLI and the Python API. The tests that run SAM download it."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vidsal_cli
from tests.commands.cli import invoke_cli, invoke_cli_expecting_error, invoke_cli_json
from tests.helpers import compute_iou, make_moving_subject, read_image_array, write_frames


@pytest.fixture
def masks():
    frames, masks = make_moving_subject(3, step=20)
    write_frames(Path("frames"), frames)
    return masks


def get_box(mask):
    rows, columns = np.nonzero(mask)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def test_prompt_time_after_range_is_tracked_backwards(masks):
    prompt = ("--box", ",".join(map(str, get_box(masks[1]))), "--exclude-point", "300,10", "--prompt-time", 0.04)
    summary = invoke_cli_json("frames", "frames", *prompt, "--end", 0.01, "--save-maps", "-o", "out")
    assert (summary["frames"], summary["settings"]["model"]) == (1, "sam")
    assert compute_iou(read_image_array("out/000.png") > 127, masks[0]) > 0.85


def test_preview_applies_prompt_mask_at_start(masks):
    Image.fromarray(masks[2]).save("mask.png")
    invoke_cli("frames", "frames", "--prompt-mask", "mask.png", "--start", 0.08, "--render", "mask", "-o", "out.png")
    assert compute_iou(read_image_array("out.png") > 127, masks[2]) > 0.85


def test_detect_accepts_numpy_prompt_on_later_array():
    frames, masks = make_moving_subject(2, step=20)
    results = vidsal_cli.detect(frames, box=np.array(get_box(masks[1])), prompt_time=1 / 24)
    assert min(compute_iou(result.saliency > 0.5, mask) for result, mask in zip(results, masks, strict=True)) > 0.85


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (("--point", "1"), "--point needs 2"),
        (("--point", "a,b"), "'a,b'"),
        (("--box", "9,9,1,1"), "--box"),
        (("--exclude-point", "1,1"), "--point"),
        (("--prompt-time", "1"), "--prompt-mask"),
        (("--point", "1,1", "--model", "paper"), "--model paper"),
        (("--point", "320,1"), "320×240"),
        (("--point", "1,1", "--prompt-time", "9"), "--prompt-time"),
    ],
)
def test_invalid_prompt_error_names_flag_or_value(masks, options, expected_text):
    assert expected_text in invoke_cli_expecting_error("frames", "frames", *options, status=2)


def test_prompt_mask_is_never_overwritten(masks):
    Image.fromarray(masks[0]).save("mask.png")
    arguments = ("frames", "frames", "--prompt-mask", "mask.png", "-o", "mask.png", "--overwrite")
    assert "is an input" in invoke_cli_expecting_error(*arguments, status=2)
