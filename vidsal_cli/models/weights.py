"""Weight files: safetensors, with the format version, architecture and input specification as metadata."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from vidsal_cli.core.arrays import Array
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.ownership import DEFAULT_POLICY, OverwritePolicy, write_output
from vidsal_cli.models.registry import (
    FLOW_INPUT_SIZE,
    INPUT_SIZE_MULTIPLE,
    MIN_SATURATING_MOTION,
    MODEL_SPECS,
    InputSpec,
    get_network_name,
)

if TYPE_CHECKING:
    from vidsal_cli.models.networks.layers import Network

FORMAT_VERSION = 1
_SCALE_SUFFIX = ".scale"
_MIN_INT8_ELEMENTS = 50_000
_MAX_INPUT_SIZE = 2048

# Stored keys. The architecture, not "camera_motion", determines whether affine compensation comes first.
_INPUT_CONVENTIONS = {
    "channels": "rgb",
    "flow_side": FLOW_INPUT_SIZE,
    "flow_direction": "to_previous",
    "camera_motion": "median_removed",
    "least_full_colour_motion": MIN_SATURATING_MOTION,
}

# A wheel has the directory inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).resolve().parent.parent
BUNDLED_DIRECTORY = (_PACKAGE if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent) / "weights"


@dataclass(frozen=True)
class Weights:
    architecture: str
    tensors: dict[str, Array]
    training: dict[str, Any] = field(default_factory=dict)
    """The record of the run that produced the tensors."""
    input_size: int | None = None
    """Overrides the architecture's default."""

    @property
    def input_spec(self) -> InputSpec:
        default = MODEL_SPECS[self.architecture].input
        return InputSpec(self.input_size or default.size, default.camera_motion)

    @property
    def network_name(self) -> str:
        return get_network_name(self.architecture, self.tensors)

    def build_network(self) -> Network:
        """Return the torch network with these tensors, in evaluation mode."""
        network = MODEL_SPECS[self.network_name].build()
        network.load_arrays(self.tensors)
        return network.eval()


def get_bundled_path(name: str) -> Path:
    return BUNDLED_DIRECTORY / f"{name}.safetensors"


def serialize_weights(weights: Weights, int8: bool = False) -> bytes:
    """Store matrices as float16 or, if large and `int8`, as int8 with a scale for each slice of the first axis."""
    packed = {}
    for name, tensor in weights.tensors.items():
        if int8 and tensor.size >= _MIN_INT8_ELEMENTS and len(tensor) > 1:
            scale = np.abs(tensor).max(tuple(range(1, tensor.ndim)), keepdims=True).clip(min=1e-12) / 127
            packed[name], packed[name + _SCALE_SUFFIX] = np.rint(tensor / scale).astype(np.int8, order="C"), scale
        else:
            packed[name] = tensor.astype(np.float16, order="C") if tensor.ndim > 1 else tensor
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "architecture": weights.architecture,
        "input": json.dumps({"side": weights.input_spec.size, **_INPUT_CONVENTIONS}),
        "training": json.dumps(weights.training),
    }
    return safetensors.numpy.save(packed, metadata)


def save_weights(weights: Weights, path: Path, int8: bool = False, policy: OverwritePolicy = DEFAULT_POLICY) -> None:
    with write_output(path, policy) as temporary_path:
        temporary_path.write_bytes(serialize_weights(weights, int8))


def load_weights(path: Path) -> Weights:
    """Read and validate a weight file. Floating-point and quantized tensors are returned as float32."""
    if not path.is_file():
        raise VidsalError(f"{path}: no such weight file")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            architecture = _parse_architecture(path, metadata)
            input_size = _parse_input_size(path, json.loads(metadata["input"]))
            packed = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        tensors = {name: _unpack_tensor(name, packed) for name in packed if not name.endswith(_SCALE_SUFFIX)}
        training = json.loads(metadata["training"])
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise VidsalError(f"{path}: corrupt, or not a safetensors weight file ({error})") from error
    if names := [name for name, tensor in tensors.items() if not np.isfinite(tensor).all()]:
        raise VidsalError(f"{path}: corrupt: tensor {names[0]} has values that are not finite")
    return Weights(architecture, tensors, training, input_size)


def _unpack_tensor(name: str, packed: dict[str, Array]) -> Array:
    tensor = packed[name]
    if tensor.dtype == np.int8:
        return tensor * packed[name + _SCALE_SUFFIX]
    return tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor


def _parse_architecture(path: Path, metadata: dict[str, str]) -> str:
    if "format_version" not in metadata:
        raise VidsalError(f"{path}: not a vidsal weight file: its metadata has no format_version")
    version, name = metadata["format_version"], metadata.get("architecture")
    if version != str(FORMAT_VERSION) or name not in MODEL_SPECS:
        raise VidsalError(f"{path}: needs a newer vidsal (weight format {version}, architecture {name})")
    return name


def _parse_input_size(path: Path, settings: dict[str, Any]) -> int:
    size = settings["side"]
    unsupported = [key for key, expected in _INPUT_CONVENTIONS.items() if settings[key] != expected]
    if type(size) is not int or size not in range(2 * INPUT_SIZE_MULTIPLE, _MAX_INPUT_SIZE + 1, INPUT_SIZE_MULTIPLE):
        unsupported.append("side")
    if unsupported:
        raise VidsalError(f"{path}: unsupported input settings: {unsupported[0]}={settings[unsupported[0]]!r}")
    return size
