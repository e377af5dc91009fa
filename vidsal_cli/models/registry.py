"""The specification of every network that vidsal trains or runs. Importing this does not import torch."""

from collections.abc import Container
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from vidsal_cli.models.networks.layers import Network

FLOW_INPUT_SIZE = 160
"""Width and height of the flow that networks receive. Vectors are in the pixels of that grid."""

INPUT_SIZE_MULTIPLE = 32
"""Input sizes are multiples of this, the largest stride of any network."""

MIN_SATURATING_MOTION = 0.25
"""Flow length, in flow pixels, below which the flow image fades to white so that noise is not amplified."""


@dataclass(frozen=True)
class InputSpec:
    """The input that a network was trained on: square uint8 RGB images, which it normalizes itself, and flow."""

    size: int
    camera_motion: Literal["median", "affine"] | None
    """The camera motion that is removed from the flow, or None for a network that takes no flow.

    The network subtracts the median. For "affine", the caller first applies `compensate_camera_motion`.
    """


@dataclass(frozen=True)
class ModelSpec:
    constructor: str
    """`module:Class` under `models.networks`, imported by `build`."""
    input: InputSpec
    """Of newly trained weights. A weight file carries its own."""
    arguments: dict[str, bool] = field(default_factory=dict)
    default_flow: str = "dis"

    def build(self) -> Network:
        return resolve_name(f"vidsal_cli.models.networks.{self.constructor}")(**self.arguments)


_PAPER_INPUT = InputSpec(256, "median")

MODEL_SPECS = {
    "fast": ModelSpec("fast:Fast", InputSpec(320, "affine")),
    "fast_detail_head": ModelSpec("fast:FastWithDetailHead", InputSpec(320, "affine")),
    "large": ModelSpec("large:Large", InputSpec(448, "affine")),
    "paper": ModelSpec("paper:Paper", _PAPER_INPUT, default_flow="ldof"),
    "woRGB": ModelSpec("paper:Paper", _PAPER_INPUT, {"with_frame": False}, "ldof"),
    "woOP": ModelSpec("paper:Paper", _PAPER_INPUT, {"with_flow": False}, "ldof"),
    "woRGBOP": ModelSpec("paper:Paper", _PAPER_INPUT, {"with_frame": False, "with_flow": False}, "ldof"),
    "amulet": ModelSpec("amulet:StillAmulet", _PAPER_INPUT),
    "contours": ModelSpec("contours:Contours", InputSpec(320, None)),
    "matte": ModelSpec("matte:Matte", InputSpec(320, None)),
}

BUNDLED_MODELS = ("fast", "large", "paper", "contours")


def get_network_name(architecture: str, tensor_names: Container[str]) -> str:
    """Return the key in `MODEL_SPECS`, and the graph's stem, of the form of `architecture` that has `tensor_names`."""
    return "fast_detail_head" if architecture == "fast" and "detail.0.weight" in tensor_names else architecture
