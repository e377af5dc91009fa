"""From low-resolution logits to an 8-bit map at the frame's size.

Interpolating logits instead of probabilities keeps boundaries smooth and sharp.
"""

from collections.abc import Generator, Iterable, Sequence

import cv2

from vidsal_cli.core.arrays import Array, DenseArray, Uint8Plane
from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.dense import OPENCV_OPS, DenseOps
from vidsal_cli.stages.protocols import Upsampler, apply_by_layout
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.keyframes import FrameLogits
from vidsal_cli.structures.saliency_frame import SaliencyFrame


def upsample_bilinear(ops: DenseOps, frames: Sequence[Frame], logits: DenseArray) -> Array:
    return ops.convert_to_maps(logits, frames[0].pixels.size)


def upsample_frames(
    upsampler: Upsampler, items: Iterable[FrameLogits], executor: StreamExecutor, ops: DenseOps = OPENCV_OPS
) -> Generator[SaliencyFrame]:
    """Apply `upsampler`. Its results are on the host, so this frees the frames' device memory."""

    def upsample_batch(batch: list[FrameLogits]) -> list[SaliencyFrame]:
        maps = upsampler(ops, [item.frame for item in batch], ops.stack([item.logits for item in batch]))
        for item in batch:
            item.frame.device_planes.clear()
        return [_create_result(item, saliency_map) for item, saliency_map in zip(batch, maps, strict=True)]

    thread_count = None if ops.batch_size == 1 else 2  # one batch is computed while another is downloaded
    return executor.map_batches(apply_by_layout(upsample_batch), items, ops.batch_size, thread_count)


def _create_result(item: FrameLogits, saliency_map: Uint8Plane) -> SaliencyFrame:
    if item.frame.alpha is not None:  # a transparent pixel is not salient
        saliency_map = cv2.multiply(saliency_map, item.frame.alpha, scale=1 / 255)
    return SaliencyFrame(
        item.frame,
        item.flow,
        item.reference_index,
        saliency_map,
        item.intermediate_maps,
        object_labels=item.object_labels,
    )
