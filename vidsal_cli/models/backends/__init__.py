"""The runtimes that implement `Segmenter`. Each is imported only when it is selected."""

from importlib.util import find_spec
from pathlib import Path

from vidsal_cli.models.protocols import Segmenter
from vidsal_cli.models.weights import BUNDLED_DIRECTORY, Weights


def get_graph_path(network_name: str) -> Path:
    return BUNDLED_DIRECTORY / f"{network_name}.onnx"


def create_segmenter(weights: Weights, device: str) -> Segmenter:
    """Use ONNX Runtime on a CPU, if it is installed and the architecture has a graph. Otherwise use torch."""
    if device == "cpu" and get_graph_path(weights.network_name).exists() and find_spec("onnxruntime"):
        from vidsal_cli.models.backends.onnx_runtime import OnnxSegmenter

        return OnnxSegmenter(weights)
    from vidsal_cli.models.backends.pytorch import TorchSegmenter

    return TorchSegmenter(weights, device)
