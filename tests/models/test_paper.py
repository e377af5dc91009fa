from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.helpers import (
    compute_iou,
    make_moving_subject,
    read_image_array,
    read_png_directory,
    run_cli,
    run_cli_json,
    write_frames,
)
from vidsal_cli.models.networks.amulet import _Rescale
from vidsal_cli.models.registry import MODEL_SPECS


def test_paper_finds_the_subject_and_averages_snapped_and_aggregated_maps():
    frames, masks = make_moving_subject(2)
    directory = write_frames(Path("dir"), frames)
    summary = run_cli_json(
        "frames", directory, "--model", "paper", "--render", "stages", "-o", "sheet.png", "--save-maps"
    )
    assert (summary["settings"]["flow"], summary["settings"]["refinements"]) == ("ldof", ["snap"])
    assert read_image_array("sheet.png").shape == (2 * (288 + 24), 5 * (384 + 2), 3)
    run_cli("frames", directory, "--model", "paper", "--no-snap", "--save-maps", "-o", "woCS")
    for whole, aggregated, mask in zip(
        read_png_directory("sheet_maps"), read_png_directory("woCS"), masks, strict=True
    ):
        assert compute_iou(whole > 127, mask) > 0.8
        snapped = 2 * whole.astype(float) - aggregated
        assert ((np.abs(snapped) < 8) | (np.abs(snapped - 255) < 8)).mean() > 0.95


@pytest.mark.parametrize(("name", "channels"), [("paper", 16), ("woRGB", 13), ("woOP", 13), ("woRGBOP", 10)])
def test_ablation_ignores_its_removed_inputs(name, channels):
    torch.manual_seed(0)
    network = MODEL_SPECS[name].build().eval()
    frame, flow, side_maps = torch.rand(1, 3, 32, 32), torch.randn(1, 2, 160, 160), torch.randn(1, 10, 32, 32)
    expected = network(frame, flow, side_maps).logits
    assert network.aggregate[0][0].in_channels == channels
    assert torch.equal(network(1 - frame, flow, side_maps).logits, expected) == ("RGB" in name)
    assert torch.equal(network(frame, -flow, side_maps).logits, expected) == ("OP" in name)


@pytest.mark.parametrize("octaves", [-2, 0, 1, 3])
@torch.no_grad()
def test_rescale_equals_strided_convolution_then_mixing(octaves):
    torch.manual_seed(0)
    layer, x, mixing, step = _Rescale(5, octaves), torch.randn(2, 5, 8, 12), torch.randn(64, 64), 2 ** abs(octaves)
    kernel = (layer.shared + layer.positional.normal_()).unflatten(0, (step, step)).permute(2, 3, 0, 1)
    expected = (
        F.conv_transpose2d(x, kernel.transpose(0, 1), stride=step)
        if octaves > 0
        else F.conv2d(x, kernel, stride=step) / step**2
    )
    assert torch.allclose(layer(x, mixing), F.conv2d(expected, mixing[..., None, None]), atol=1e-3)


@torch.no_grad()
def test_linear_pair_equals_its_two_convolutions():
    pair, x = MODEL_SPECS["paper"].build().aggregate[-1], torch.randn(1, 64, 9, 9, generator=torch.manual_seed(0))
    assert torch.allclose(pair(x), pair.classify(pair.wide(F.pad(x, (1, 1, 1, 1)))), atol=1e-4)
