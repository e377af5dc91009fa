"""Self-contained ONNX models, for use outside vidsal."""

from pathlib import Path

import onnx
from onnx import numpy_helper

from vidsal_cli.core.errors import UsageError, VidsalError
from vidsal_cli.models.backends import get_graph_path
from vidsal_cli.models.weights import get_bundled_path, load_weights

_INTERFACE = (
    "frames: (1, {size}, {size}, 3) uint8, the whole RGB frame resized to a square. "
    "flows: (1, 160, 160, 2) float32, the x and y displacement to the previous frame in pixels of that grid, less the "
    "camera's motion; zeros for a still image. "
    "logits: (1, 1, {size}, {size}) float32; their sigmoid is the saliency."
)


def export_model(architecture: str, weights_path: Path | None = None) -> bytes:
    """Serialize the bundled graph of `architecture` with float32 weights embedded, by default the bundled ones.

    The inputs are `frames` and `flows`, and the output is `logits`. The model's `doc_string` describes them.
    """
    weights = load_weights(weights_path or get_bundled_path(architecture))
    if weights.architecture != architecture:
        raise UsageError(f"{weights_path} holds '{weights.architecture}', not '{architecture}'")
    model, size = onnx.load(get_graph_path(weights.network_name), load_external_data=False), weights.input_spec.size
    graph = model.graph
    for initializer in graph.initializer:
        if initializer.external_data:
            tensor = weights.tensors.get(initializer.name)
            if tensor is None or tensor.shape != tuple(initializer.dims):
                raise VidsalError(f"{weights_path}: tensor {initializer.name} does not fit '{architecture}'")
            initializer.CopyFrom(numpy_helper.from_array(tensor, initializer.name))
    del graph.output[1:]
    for dimension in (*graph.input[0].type.tensor_type.shape.dim[1:3], *graph.output[0].type.tensor_type.shape.dim[2:]):
        dimension.dim_value = size
    model.doc_string = _INTERFACE.format(size=size)
    return model.SerializeToString()
