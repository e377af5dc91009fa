"""A second network pass on a crop, where the foreground is small."""

from collections.abc import Generator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, DenseArray, Flow, Mask
from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.dense import OPENCV_OPS, DenseOps
from vidsal_cli.models.protocols import Segmenter, preprocess_flow
from vidsal_cli.ops.boxes import Box, compute_roi, resample_box
from vidsal_cli.ops.flow_warp import flip_flow
from vidsal_cli.ops.image import Size, get_size
from vidsal_cli.stages.protocols import apply_by_layout
from vidsal_cli.structures.keyframes import KeyframeLogits, LogitsBatch, count_frames


@dataclass(frozen=True)
class RoiRefinementConfig:
    max_area_fraction: float = 0.25
    """Of the frame. A larger foreground gains too little to be worth a second pass."""
    margin: float = 0.1
    """Of the foreground's extent, on each edge."""
    min_size_fraction: float = 0.4
    """Of the frame's width and height. A smaller crop gives the network too little context."""
    input_size: int | None = None
    """The width and height of the crop pass: a multiple of 32, by default the network's own."""


class RoiRefinementStage:
    min_look_ahead = 0

    def __init__(
        self, segmenter: Segmenter, ops: DenseOps = OPENCV_OPS, config: RoiRefinementConfig = RoiRefinementConfig()
    ) -> None:
        self._segmenter, self._ops, self.config = segmenter, ops, config

    def __call__(self, keyframes: Generator[KeyframeLogits], executor: StreamExecutor) -> Generator[KeyframeLogits]:
        segmenter, refine_batch = self._segmenter, apply_by_layout(self._refine_batch)
        return executor.map_batches(refine_batch, keyframes, segmenter.batch_size, segmenter.thread_count, count_frames)

    def _refine_batch(self, batch: LogitsBatch) -> LogitsBatch:
        ops, frame_size = self._ops, batch[0].frame.pixels.size
        foregrounds = ops.download(ops.stack([item.logits for item in batch]) > 0)
        rois = {index: roi for index, mask in enumerate(foregrounds) if (roi := self._select_roi(mask, frame_size))}
        if not rois:
            return batch
        items, boxes = [batch[index] for index in rois], list(rois.values())
        logits = ops.stack([item.logits for item in items])
        merged = _merge_logits(ops, logits, self._segment_crops(items, boxes), boxes, frame_size)
        refined = batch.copy()
        for index, item_logits in zip(rois, merged, strict=True):
            refined[index] = replace(batch[index], logits=item_logits)
        return refined

    def _select_roi(self, foreground: Mask, frame_size: Size) -> Box | None:
        config = self.config
        if not 0 < np.count_nonzero(foreground) <= config.max_area_fraction * foreground.size:
            return None
        min_size = np.multiply(frame_size, config.min_size_fraction)
        return compute_roi(foreground, frame_size, config.margin, min_size, max_aspect_ratio=2)

    def _segment_crops(self, items: LogitsBatch, rois: list[Box]) -> DenseArray:
        """The network makes different errors on a mirrored input, so the mean of both passes cancels some."""
        ops, spec, flows = self._ops, self._segmenter.input_spec, None
        size = min(self.config.input_size or spec.size, spec.size)
        images = ops.flip(ops.crop_and_resize([item.frame for item in items], rois, size))
        if spec.camera_motion:
            cropped_flows = map(_crop_flow, items, rois, strict=True)
            flows = ops.stack([preprocess_flow(flip_flow(flow), spec) for flow in cropped_flows])
        return ops.flip(ops.stack([output.logits for output in self._segmenter.predict_logits(images, flows)]))


def _merge_logits(
    ops: DenseOps, logits: DenseArray, roi_logits: DenseArray, rois: list[Box], frame_size: Size
) -> DenseArray:
    """Average both passes inside each ROI. The crop's weight tapers to 0 at its inner edges, which avoids a seam."""
    size = get_size(logits[0])
    columns, rows = (
        ops.stack([_compute_taper(roi[axis], roi[axis + 2], frame_size[axis], size[axis]) for roi in rois])
        for axis in range(2)
    )
    weights = ops.rectify(rows[:, :, None] * columns[:, None] - 0.5)
    return logits + weights * (ops.resample(roi_logits, rois, [Box.from_size(frame_size)] * len(rois), size) - logits)


def _compute_taper(start: int, end: int, frame_length: int, length: int) -> Array:
    """Return `length` values along one axis of the frame: a blurred indicator of frame pixels `start` to `end`."""
    is_inside = np.zeros((1, length), np.float32)
    is_inside[:, round(start * length / frame_length) : round(end * length / frame_length)] = 1
    return cv2.blur(is_inside, (9, 1))[0]


def _crop_flow(item: KeyframeLogits, roi: Box) -> Flow:
    """Return the flow inside `roi`, on a grid of the original size and in the pixels of that grid."""
    flow, frame_box = item.keyframe.flow, Box.from_size(item.frame.pixels.size)
    return resample_box(flow, frame_box, roi, get_size(flow)) * np.float32(np.divide(frame_box.size, roi.size))
