"""The interface between the stages and a segmentation network."""

from typing import NamedTuple, Protocol

from vidsal_cli.core.arrays import Array, DenseArray, Flow
from vidsal_cli.flow.camera_motion import compensate_camera_motion
from vidsal_cli.models.registry import FLOW_INPUT_SIZE, InputSpec
from vidsal_cli.ops.image import resize_flow, sigmoid, to_uint8


class Segmentation(NamedTuple):
    logits: DenseArray
    intermediate_maps: dict[str, Array]
    """uint8 images: "OP", the flow image, and "SMP_n", the side maps. Empty unless requested."""


class Segmenter(Protocol):
    input_spec: InputSpec
    backend_name: str
    batch_size: int
    """The preferred number of images in a call."""
    thread_count: int
    """How many calls may run concurrently."""

    @property
    def precision(self) -> str:
        """The name of the dtype in which the network runs."""

    def predict_logits(
        self, images: DenseArray, flows: DenseArray | None, return_intermediates: bool = False
    ) -> list[Segmentation]:
        """Segment (N, size, size, 3) uint8 RGB `images`, where size is a multiple of `INPUT_SIZE_MULTIPLE`.

        `flows` is (N, 160, 160, 2) float32 from `preprocess_flow`, or None if `input_spec.camera_motion` is None.
        The logits are tensors if `images` is one, which only the torch back end accepts.
        """


def preprocess_flow(flow: Flow, input_spec: InputSpec) -> Flow:
    """Convert `flow`, of any size, to the (160, 160, 2) input of a network with `input_spec`."""
    flow = resize_flow(flow, (FLOW_INPUT_SIZE, FLOW_INPUT_SIZE))
    return compensate_camera_motion(flow) if input_spec.camera_motion == "affine" else flow


def unbatch_outputs(logits: DenseArray, flow_images: Array | None = None, *side_logits: Array) -> list[Segmentation]:
    """Split the (N, C, H, W) float32 outputs of `Inference`, all of them or `logits` alone, by image."""
    if flow_images is None:
        return [Segmentation(item[0], {}) for item in logits]
    return [
        Segmentation(
            item[0],
            {"OP": to_uint8(flow_image.transpose(1, 2, 0))}
            | {f"SMP_{level}": to_uint8(sigmoid(side[0])) for level, side in enumerate(sides, 1)},
        )
        for item, flow_image, *sides in zip(logits, flow_images, *side_logits, strict=True)
    ]
