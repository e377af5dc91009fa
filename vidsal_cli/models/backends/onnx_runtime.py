"""ONNX Runtime on a CPU. A bundled graph holds no weights, so it serves any weight file without torch."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np

from vidsal_cli.core.arrays import Array
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.streams import get_worker_count, is_worker_thread
from vidsal_cli.models.backends import get_graph_path
from vidsal_cli.models.protocols import Segmentation, unbatch_outputs
from vidsal_cli.models.weights import Weights

# The runtime reads this variable on import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

_LOG_SEVERITY_FATAL = 4


def create_session(graph_path: Path, initializers: dict[str, Array], thread_count: int = 1) -> ort.InferenceSession:
    """Create a CPU session. `initializers` supplies external tensors, and must outlive the session."""
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.force_spinning_stop", "1")  # its threads sleep between runs
    options.log_severity_level = _LOG_SEVERITY_FATAL
    values = [ort.OrtValue.ortvalue_from_numpy(tensor) for tensor in initializers.values()]
    options.add_external_initializers(list(initializers), values)
    return ort.InferenceSession(graph_path, options, ["CPUExecutionProvider"], enable_fallback=False)


class BundledGraph:
    """The graph of a network, with the tensors of `weights`."""

    def __init__(self, weights: Weights) -> None:
        self._path = get_graph_path(weights.network_name)
        self._tensors = {name: tensor for name, tensor in weights.tensors.items() if tensor.dtype == np.float32}
        try:
            self._serial_session = create_session(self._path, self._tensors)
        except Exception as error:  # the runtime's exceptions have no narrower base class
            raise VidsalError("the weight file's tensors do not fit the architecture that it names") from error

    @cached_property
    def _parallel_session(self) -> ort.InferenceSession:
        thread_count = get_worker_count()
        return create_session(self._path, self._tensors, thread_count) if thread_count > 1 else self._serial_session

    def run(self, output_names: list[str] | None, inputs: dict[str, Array]) -> list[Array]:
        """One frame on each core gives the highest throughput, and all cores on one frame the lowest latency."""
        return (self._serial_session if is_worker_thread() else self._parallel_session).run(output_names, inputs)


class OnnxSegmenter:
    backend_name, precision, batch_size = "onnxruntime", "float32", 1

    def __init__(self, weights: Weights) -> None:
        self.input_spec, self.thread_count, self._graph = weights.input_spec, get_worker_count(), BundledGraph(weights)

    def predict_logits(
        self, images: Array, flows: Array | None, return_intermediates: bool = False
    ) -> list[Segmentation]:
        assert flows is not None
        names = None if return_intermediates else ["logits"]
        return [
            unbatch_outputs(*self._graph.run(names, {"frames": image[None], "flows": flow[None]}))[0]
            for image, flow in zip(images, flows, strict=True)
        ]
