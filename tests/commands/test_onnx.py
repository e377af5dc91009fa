from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import parser, save

import vidsal_cli
from tests.commands.cli import invoke_cli, invoke_cli_expecting_error, invoke_cli_json
from tests.helpers import read_image_array, write_frames

MEAN_GRAPH = """
<ir_version: 9, opset_import: ["": 17]>
mean (float[1, 3, 32, 32] image) => (float[1, 1, 32, 32] mask) { mask = ReduceMean<axes = [1]>(image) }
"""


def test_export_writes_documented_graph_under_overwrite_rule():
    Path("model.onnx").write_text("user data")
    assert "--overwrite" in invoke_cli_expecting_error("export", "fast", "-o", "model.onnx", status=2)
    invoke_cli("export", "fast", "-o", "model.onnx", "--overwrite")
    session = onnxruntime.InferenceSession("model.onnx")
    assert [item.name for item in (*session.get_inputs(), *session.get_outputs())] == ["frames", "flows", "logits"]
    vidsal_cli.export_model("fast", "python.onnx")
    assert Path("python.onnx").read_bytes() == Path("model.onnx").read_bytes()


@pytest.mark.parametrize(("normalization", "expected_value"), [("unit", 165), ("symmetric", 146)])
def test_normalization_reaches_user_network(normalization, expected_value):
    """The network outputs its input. In -1..1, that is a logit, and sigmoid(165 / 127.5 - 1) is 146 / 255."""
    save(parser.parse_model(MEAN_GRAPH), "model.onnx")
    image = np.full((64, 64, 3), 165, np.uint8)
    image[:, :8] = 140
    write_frames(Path("frames"), [image])
    options = ("--weights", "model.onnx", "--normalization", normalization)
    summary = invoke_cli_json("frames", "frames", *options, "--save-maps")
    assert summary["settings"]["weights"] == ["model.onnx"]
    actual = read_image_array("frames_maps/000.png")
    (result,) = vidsal_cli.detect([image], vidsal_cli.load_model(weights="model.onnx", normalization=normalization))
    np.testing.assert_array_equal(actual, (result.saliency * 255).round())
    assert int(actual[32, 40]) == pytest.approx(expected_value, abs=2)
