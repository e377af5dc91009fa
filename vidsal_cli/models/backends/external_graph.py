"""A user's own ONNX segmentation network, with its input size and layout read from the graph."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from vidsal_cli.core.arrays import Array, Flow, Logits, RgbImage
from vidsal_cli.core.errors import UsageError, VidsalError, format_error
from vidsal_cli.core.streams import get_worker_count
from vidsal_cli.models.backends.onnx_runtime import create_session
from vidsal_cli.models.normalization import DEFAULT_NORMALIZATION, NORMALIZATIONS
from vidsal_cli.models.protocols import Segmentation
from vidsal_cli.models.registry import FLOW_INPUT_SIZE, InputSpec
from vidsal_cli.ops.image import logit, resize

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_INPUT_DTYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}
_DYNAMIC_INPUT_SIZE = 512
_MAX_INPUT_SIZE = 4096


class ExternalSegmenter:
    """Runs a graph with one RGB input, NCHW or NHWC, or one from `export_model`. The first output is the map.

    That output has one channel, or one for each class with background first. It holds probabilities if its values
    for a test image lie in 0..1, and logits otherwise.
    """

    backend_name, batch_size = "onnxruntime", 1

    def __init__(self, path: Path, normalization: str | None = None) -> None:
        validate_graph(path)
        self._path, self.thread_count = path, get_worker_count()
        try:
            self._session = create_session(path, {})
        except Exception as error:  # the runtime's exceptions have no narrower base class
            raise VidsalError(f"{path}: ONNX Runtime cannot load it: {format_error(error)}") from error
        inputs = self._session.get_inputs()
        takes_flow = [item.name for item in inputs] == ["frames", "flows"]
        shape = inputs[0].shape if len(inputs) == 1 or takes_flow else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or inputs[0].type not in _INPUT_DTYPES:
            actual = ", ".join(f"{item.name} {item.type} {item.shape}" for item in inputs) or "none"
            raise VidsalError(f"{path}: expected one float or uint8 input, [N, 3, H, W] or [N, H, W, 3], not {actual}")
        self._input_name, self._dtype, self._is_nchw = inputs[0].name, _INPUT_DTYPES[inputs[0].type], shape[1] == 3
        dimensions = shape[2:] if self._is_nchw else shape[1:3]
        height, width = (length if isinstance(length, int) else _DYNAMIC_INPUT_SIZE for length in dimensions)
        if not 0 < min(width, height) <= max(width, height) <= _MAX_INPUT_SIZE:
            raise VidsalError(f"{path}: the input size must lie in 1..{_MAX_INPUT_SIZE}, not {width}×{height}")
        if normalization not in (None, "none") and self._dtype == "uint8":
            raise UsageError(f"{path} takes uint8 pixels, so `normalization` {normalization} does not apply")
        self._mean, self._deviation = NORMALIZATIONS[normalization or DEFAULT_NORMALIZATION]
        self._size, self.input_spec = (width, height), InputSpec(max(width, height), "affine" if takes_flow else None)
        self.precision = "float16" if self._dtype == "float16" else "float32"
        test_image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
        scores = self._run_graph(test_image, np.zeros((FLOW_INPUT_SIZE, FLOW_INPUT_SIZE, 2), np.float32))
        self._outputs_probabilities = bool(np.abs(scores - 0.5).max() < 0.501)

    def predict_logits(
        self, images: Array, flows: Array | None, return_intermediates: bool = False
    ) -> list[Segmentation]:
        # The graph exposes no flow image, so "OP" is white, the color of zero flow.
        intermediate_maps = {"OP": np.full_like(images[0], 255)} if return_intermediates else {}
        scores = (self._run_graph(image, None if flows is None else flows[index]) for index, image in enumerate(images))
        return [Segmentation(self._convert_to_logits(item), intermediate_maps) for item in scores]

    def _run_graph(self, image: RgbImage, flow: Flow | None) -> Array:
        """Return (channels, height, width) float32 scores."""
        image = resize(image, self._size)
        if self._dtype != "uint8":
            image = ((image - np.float32(self._mean)) / np.float32(self._deviation)).astype(self._dtype)
        feed = {self._input_name: (image.transpose(2, 0, 1) if self._is_nchw else image)[None]}
        if flow is not None and self.input_spec.camera_motion:
            feed["flows"] = flow[None]
        try:
            scores = np.asarray(self._session.run([self._session.get_outputs()[0].name], feed)[0], np.float32)
        except Exception as error:
            raise VidsalError(f"{self._path}: ONNX Runtime cannot run it: {format_error(error)}") from error
        if scores.ndim not in (3, 4) or len(scores) != 1 or sorted(scores.shape)[-2] < 2:
            raise VidsalError(f"{self._path}: expected a first output of [1, C, H, W] or [1, H, W], not {scores.shape}")
        if not np.isfinite(scores).all():
            raise VidsalError(f"{self._path}: the output is not finite: check `normalization`")
        if scores.ndim == 3:
            return scores
        return scores[0] if scores.shape[1] <= scores.shape[3] else scores[0].transpose(2, 0, 1)

    def _convert_to_logits(self, scores: Array) -> Logits:
        if self._outputs_probabilities:
            return logit(scores[0] if len(scores) == 1 else 1 - scores[0])
        return scores[0] if len(scores) == 1 else np.logaddexp.reduce(scores[1:]) - scores[0]


def validate_graph(path: Path) -> None:
    """Raise `VidsalError` unless all operators are standard, and all external tensors lie in the graph's directory."""
    if not path.is_file():
        raise VidsalError(f"{path}: no such weight file")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        raise VidsalError(f"{path}: corrupt, or not an ONNX model") from error
    local_functions = {(function.domain, function.name) for function in model.functions}
    directory = path.parent.resolve()
    for message in _walk_messages(model):
        if isinstance(message, onnx.NodeProto):
            is_local = (message.domain, message.op_type) in local_functions
            if message.domain not in _STANDARD_DOMAINS and not is_local:
                raise VidsalError(f"{path}: custom operator {message.domain}.{message.op_type} is not supported")
        elif isinstance(message, onnx.TensorProto):
            for location in (entry.value for entry in message.external_data if entry.key == "location"):
                if "\0" in location or not (directory / location).resolve().is_relative_to(directory):
                    raise VidsalError(f"{path}: tensor {message.name!r} is stored outside its directory: {location!r}")


def _walk_messages(message: Message) -> Iterator[Message]:
    """Yield `message` and all nested messages, which include subgraphs, functions and attribute tensors."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _walk_messages(child)
