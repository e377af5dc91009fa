"""Dense optical flow. A new method is one class, and one line in `FLOW_METHODS`."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from vidsal_cli.core.arrays import Flow, RgbImage

FLOW_METHODS = {
    "dis": "opencv:DisFlow",
    "farneback": "opencv:FarnebackFlow",
    "ldof": "ldof:Ldof",
}
"""`module:Class`, imported on use: the command line lists the names without importing OpenCV or torch."""


class FlowEstimator(Protocol):
    input_size: int
    """The width and height, in pixels, at which the pipeline passes frames."""
    batch_size: int
    """The preferred number of pairs in a call."""
    thread_count: int
    """How many calls may run concurrently."""

    def __call__(self, images: Sequence[RgbImage], reference_images: Sequence[RgbImage]) -> list[Flow]:
        """Return the flow from each square image to its reference image, on the grid of the former."""


def create_flow_estimator(name: str, device: str = "cpu") -> FlowEstimator:
    return resolve_name(f"{__name__}.{FLOW_METHODS[name]}")(device)
