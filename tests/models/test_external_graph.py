from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from tests.helpers import compute_iou
from vidsal_cli import UsageError, VidsalError, detect, load_model
from vidsal_cli.models.backends.external_graph import ExternalSegmenter

EXPECTED_MASK = np.zeros((96, 96), bool)
EXPECTED_MASK[12:48, 24:90] = True
IMAGE = np.where(EXPECTED_MASK[..., None], np.uint8((255, 0, 0)), np.uint8((0, 0, 255)))


def create_model(input_type="float[1,3,32,48]", tail="y = Identity(logits)", axis=1, threshold=0.5):
    """Return a network whose `logits` are positive where the normalized red channel exceeds `threshold`."""
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20, "example": 1]>
        network ({input_type} x) => (y) <int64[1] red = {{0}}, float threshold = {{{threshold}}}> {{
            values = Cast<to = 1>(x)
            channel = Gather<axis = {axis}>(values, red)
            centered = Sub(channel, threshold)
            logits = Add(centered, centered)
            negated = Neg(logits)
            classes = Concat<axis = {axis}>(negated, logits)
            {tail}
        }}""")


def save_model(model, path="model.onnx"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)


@pytest.mark.parametrize(
    ("options", "normalization"),
    [
        ({}, None),
        ({"tail": "y = Sigmoid(logits)"}, "unit"),
        ({"tail": "y = Squeeze(logits, red)", "input_type": "float16[N,3,H,W]"}, None),
        ({"tail": "y = Identity(classes)", "threshold": -0.5}, "symmetric"),
        ({"tail": "y = Softmax<axis = 3>(classes)", "input_type": "float[1,32,48,3]", "axis": 3}, None),
        ({"threshold": 1.5}, "imagenet"),
        ({"threshold": 127}, "none"),
        ({"input_type": "uint8[1,48,32,3]", "axis": 3, "threshold": 127}, None),
    ],
)
def test_external_network_segments_with_any_layout_output_and_normalization(options, normalization):
    segmenter = ExternalSegmenter(save_model(create_model(**options)), normalization)
    ((logits, _),) = segmenter.predict_logits(IMAGE[None], None)
    rows, columns = ((np.arange(96) + 0.5) * length // 96 for length in logits.shape)
    assert compute_iou(logits[np.ix_(rows.astype(int), columns.astype(int))] > 0, EXPECTED_MASK) > 0.95


def test_external_pipeline_reads_no_bundled_file(monkeypatch):
    monkeypatch.setattr("vidsal_cli.models.weights.BUNDLED_DIRECTORY", Path("missing"))
    path = save_model(create_model())
    model = load_model(weights=path)
    assert model.get_description()["weights"] == [str(path)]
    assert min(compute_iou(item.saliency > 0.5, EXPECTED_MASK) for item in detect([IMAGE] * 5, model)) > 0.9


@pytest.mark.parametrize(
    "tail",
    [
        "y = example.Custom(logits)",
        "y = If<then_branch = a () => (z) { z = example.Custom(x) }, else_branch = b () => (z) { z = Neg(x) }>(x)",
    ],
)
def test_custom_operator_is_rejected_at_any_depth(tail):
    with pytest.raises(VidsalError, match=r"custom operator example\.Custom"):
        ExternalSegmenter(save_model(create_model(tail=tail)))


@pytest.mark.parametrize("location", ["inside.bin", "../outside.bin", "link.bin", "absolute"])
def test_external_tensor_loads_only_from_model_directory(location):
    model, outside = create_model(), Path("outside.bin").resolve()
    tensor = model.graph.initializer[1]
    tensor.ClearField("float_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(outside) if location == "absolute" else location)
    path = save_model(model, "network/model.onnx")
    for data_path in (outside, Path("network/inside.bin")):
        data_path.write_bytes(np.float32(0.25).tobytes())
    Path("network/link.bin").symlink_to(outside)
    if location == "inside.bin":
        assert ExternalSegmenter(path).predict_logits(IMAGE[None], None)[0].logits.max() == 1.5
    else:
        with pytest.raises(VidsalError, match="outside its directory"):
            ExternalSegmenter(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"not a model", "corrupt"),
        (b"", "cannot load"),
        (create_model("float[1,5,32,32]").SerializeToString(), "expected one float or uint8 input"),
        (create_model(tail="y = Flatten(logits)").SerializeToString(), "expected a first output"),
    ],
)
def test_unusable_graph_gives_one_line_error(content, message):
    Path("model.onnx").write_bytes(content)
    with pytest.raises(VidsalError, match=message) as error:
        ExternalSegmenter(Path("model.onnx"))
    assert "\n" not in str(error.value)


def test_external_network_conflicts_with_bundled_model():
    with pytest.raises(UsageError, match="replaces the network"):
        load_model("fast", weights="model.onnx")
