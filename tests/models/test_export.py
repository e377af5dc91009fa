from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.helpers import read_small_frames
from vidsal_cli.core.errors import UsageError
from vidsal_cli.models.backends import create_segmenter
from vidsal_cli.models.backends.external_graph import ExternalSegmenter
from vidsal_cli.models.export import export_model
from vidsal_cli.models.weights import get_bundled_path, load_weights


@pytest.mark.parametrize("architecture", ["fast", "large"])
def test_exported_model_is_self_contained_and_matches_segmenter(architecture):
    serialized = export_model(architecture)
    onnx.checker.check_model(serialized)
    session = onnxruntime.InferenceSession(serialized)
    segmenter = create_segmenter(load_weights(get_bundled_path(architecture)), "cpu")
    size = segmenter.input_spec.size
    assert {item.name: item.shape for item in (*session.get_inputs(), *session.get_outputs())} == {
        "frames": [1, size, size, 3],
        "flows": [1, 160, 160, 2],
        "logits": [1, 1, size, size],
    }
    images = np.stack(read_small_frames(1, (size, size)))
    flows = np.random.default_rng(0).normal(size=(1, 160, 160, 2)).astype(np.float32)
    (actual,) = session.run(None, {"frames": images, "flows": flows})
    assert np.abs(actual[0, 0] - segmenter.predict_logits(images, flows)[0].logits).max() < 0.01


def test_exported_model_loads_as_external_network():
    Path("model.onnx").write_bytes(export_model("fast"))
    external, bundled = (
        ExternalSegmenter(Path("model.onnx")),
        create_segmenter(load_weights(get_bundled_path("fast")), "cpu"),
    )
    assert external.input_spec == bundled.input_spec
    inputs = np.stack(read_small_frames(1, (bundled.input_spec.size,) * 2)), np.zeros((1, 160, 160, 2), np.float32)
    assert np.allclose(external.predict_logits(*inputs)[0].logits, bundled.predict_logits(*inputs)[0].logits, atol=0.01)


def test_export_model_rejects_weights_of_other_architecture():
    with pytest.raises(UsageError, match="holds 'fast', not 'large'"):
        export_model("large", get_bundled_path("fast"))
