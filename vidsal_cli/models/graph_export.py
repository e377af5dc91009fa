"""Regenerate a bundled ONNX graph, which holds no weights: `python -m vidsal_cli.models.graph_export fast`."""

import sys

import onnx
import torch
from torch import Tensor, nn

from vidsal_cli.models.backends import get_graph_path
from vidsal_cli.models.networks.inference import Inference
from vidsal_cli.models.registry import FLOW_INPUT_SIZE, INPUT_SIZE_MULTIPLE, MODEL_SPECS


class _WeightsAsInputs(nn.Module):
    """Prevents the exporter from folding the weights into the graph."""

    def __init__(self, module: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.call = lambda weights, inputs: torch.func.functional_call(
            module, dict(zip(names, weights, strict=True)), inputs
        )

    def forward(self, first: Tensor, second: Tensor, weights: list[Tensor]) -> tuple[Tensor, ...]:
        return self.call(weights, (first, second))


def export_graph(architecture: str) -> onnx.ModelProto:
    """Trace a network for one image of any valid size. The weights become external tensors, supplied at load time."""
    spec = MODEL_SPECS[architecture]
    network = spec.build().eval()
    weights = {name: tensor for name, tensor in network.state_dict().items() if tensor.is_floating_point()}
    module: nn.Module
    shapes: tuple[dict | None, ...]
    if architecture == "matte":
        module, prefix, output_names = network, "", ["coefficients"]
        inputs = {"image": torch.zeros(1, 3, 24, 32), "logits": torch.zeros(1, 1, 48, 64)}
        height, width = torch.export.dims("height", "width", min=2, max=spec.input.size)
        shapes = {2: height, 3: width}, {2: 2 * height, 3: 2 * width}
    else:
        module, prefix, output_names = Inference(network), "network.", ["logits", "flow_image"]
        inputs = {
            "frames": torch.zeros(1, spec.input.size, spec.input.size, 3, dtype=torch.uint8),
            "flows": torch.zeros(1, FLOW_INPUT_SIZE, FLOW_INPUT_SIZE, 2),
        }
        size = INPUT_SIZE_MULTIPLE * torch.export.Dim("steps", min=2, max=32)
        shapes = {1: size, 2: size}, None
    program = torch.onnx.export(
        _WeightsAsInputs(module, [prefix + name for name in weights]).eval(),
        (*inputs.values(), list(weights.values())),
        input_names=[*inputs, *weights],
        output_names=output_names,
        dynamic_shapes=(*shapes, [None] * len(weights)),
        opset_version=20,
        verbose=False,
    )
    assert program
    model = program.model_proto
    graph = model.graph
    del graph.input[2:], graph.value_info[:], graph.metadata_props[:]
    for name, tensor in weights.items():
        initializer = graph.initializer.add(name=name, data_type=onnx.TensorProto.FLOAT, dims=tensor.shape)
        initializer.data_location = onnx.TensorProto.EXTERNAL
        initializer.external_data.add(key="location", value="given at load time")
    # The exporter's metadata contains local source paths.
    for item in (*graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
    return model


if __name__ == "__main__":
    get_graph_path(sys.argv[1]).write_bytes(export_graph(sys.argv[1]).SerializeToString())
