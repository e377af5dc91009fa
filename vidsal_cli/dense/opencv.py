"""`DenseOps` on OpenCV. One frame on each core keeps the arrays in its cache, and a batch of one needs no copy."""

from collections.abc import Sequence

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array
from vidsal_cli.dense.protocols import DenseOps
from vidsal_cli.ops.boxes import Box, resample_box
from vidsal_cli.ops.flow_warp import warp_by_flow
from vidsal_cli.ops.image import Size, resize
from vidsal_cli.ops.logits import dequantize_to_map, quantize_logits
from vidsal_cli.structures.frame import Frame


class OpenCvOps:
    device, batch_size, strip_pixel_count = "cpu", 1, 2**17

    def stack(self, arrays: Sequence[Array]) -> Array:
        return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)

    def download(self, batch: Array) -> Array:
        return batch

    def synchronize(self) -> None:
        """OpenCV queues no work."""

    def resize_frames(self, frames: Sequence[Frame], size: int) -> Array:
        return self.stack([frame.get_resized_rgb(size) for frame in frames])

    def crop_and_resize(self, frames: Sequence[Frame], boxes: Sequence[Box], size: int) -> Array:
        return self.stack([frame.crop_and_resize(box, size) for frame, box in zip(frames, boxes, strict=True)])

    def get_luma(self, frames: Sequence[Frame]) -> Array:
        return self.stack([frame.pixels.luma for frame in frames])

    def split_channels(self, images: Array) -> list[Array]:
        return [self.stack(planes).astype(np.float32) for planes in zip(*map(cv2.split, images), strict=True)]

    def flip(self, batch: Array) -> Array:
        return self.stack([cv2.flip(item, 1) for item in batch])

    def resize(self, batch: Array, size: Size) -> Array:
        return self.stack([resize(item, size) for item in batch])

    def resample(self, batch: Array, sources: Sequence[Box], targets: Sequence[Box], size: Size) -> Array:
        return self.stack([resample_box(*arguments, size) for arguments in zip(batch, sources, targets, strict=True)])

    def warp(self, batch: Array, flows: Array) -> Array:
        return self.stack([warp_by_flow(item, flow) for item, flow in zip(batch, flows, strict=True)])

    def dilate(self, batch: Array, radius: int) -> Array:
        kernel = np.ones((2 * radius + 1,) * 2, np.uint8)
        return self.stack([cv2.dilate(item, kernel) for item in batch])

    def rectify(self, batch: Array) -> Array:
        return self.stack([cv2.threshold(item, 0, 0, cv2.THRESH_TOZERO)[1] for item in batch])

    def convert_to_maps(self, logits: Array, size: Size) -> Array:
        """Quantized to 16 bits, logits need only a table look-up at full resolution."""
        return self.stack([dequantize_to_map(resize(quantize_logits(item), size)) for item in logits])


OPENCV_OPS: DenseOps = OpenCvOps()
