"""The logits and object labels of skipped frames, warped from the keyframes before and after them."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from vidsal_cli.core.streams import StreamExecutor, iterate_with_neighbors
from vidsal_cli.dense import OPENCV_OPS, DenseOps
from vidsal_cli.flow.frames import estimate_frame_flows
from vidsal_cli.flow.opencv import UltrafastDisFlow
from vidsal_cli.ops.flow_warp import compute_photometric_confidence, warp_labels
from vidsal_cli.ops.image import get_size
from vidsal_cli.stages.protocols import map_dense, map_shots
from vidsal_cli.stages.warping import Neighbor, blend_neighbors, warp_logits
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.keyframes import FrameLogits, KeyframeLogits

type _Task = tuple[FrameLogits, list[Neighbor] | None]
"""A keyframe with None, or a skipped frame with the earlier keyframe's unwarped logits and the later keyframe."""


def interpolate_frames(
    keyframes: Iterable[KeyframeLogits], executor: StreamExecutor, ops: DenseOps = OPENCV_OPS
) -> Generator[FrameLogits]:
    """Yield the logits of each keyframe and of each frame that it skipped, in order."""

    def list_frames(shot: Iterator[KeyframeLogits]) -> Iterator[tuple[Frame, KeyframeLogits, KeyframeLogits | None]]:
        for _, current, later in iterate_with_neighbors(shot, executor.look_ahead):
            yield current.frame, current, None
            yield from ((frame, current, later[0] if later else None) for frame in current.skipped)

    frames = map_shots(list_frames, keyframes)
    return map_dense(ops, executor, lambda each: _estimate_motion(*each), partial(_interpolate_batch, ops), frames)


def _estimate_motion(frame: Frame, before: KeyframeLogits, after: KeyframeLogits | None) -> _Task:
    """Weight each keyframe by its proximity and photometric confidence. Motion is assumed linear between them."""
    logits, maps, labels = before.logits, before.intermediate_maps, before.object_labels
    if frame is before.frame:
        return FrameLogits(frame, before.keyframe.flow, before.keyframe.reference_index, logits, maps, labels), None
    (flow,), neighbors = estimate_frame_flows(UltrafastDisFlow(), [(frame, before.frame)]), []
    labels = None if labels is None else warp_labels(labels, flow)
    if after:
        elapsed, remaining = frame.index - before.frame.index, after.frame.index - frame.index
        forward_flow = flow * (-remaining / elapsed)
        before_weight = remaining * compute_photometric_confidence(frame.thumbnail, before.frame.thumbnail, flow)
        after_weight = elapsed * compute_photometric_confidence(frame.thumbnail, after.frame.thumbnail, forward_flow)
        neighbors.append(Neighbor(after.logits, forward_flow, after_weight / (before_weight + after_weight)))
        if labels is not None and after.object_labels is not None:
            labels = np.where(labels, labels, warp_labels(after.object_labels, forward_flow))
    return FrameLogits(frame, flow, before.frame.index, logits, maps, labels), neighbors


def _interpolate_batch(ops: DenseOps, tasks: list[_Task]) -> list[FrameLogits]:
    if not (skipped := [(item, neighbors) for item, neighbors in tasks if neighbors is not None]):
        return [item for item, _ in tasks]
    items, all_neighbors = zip(*skipped, strict=True)
    warped = warp_logits(ops, [item.logits for item in items], [item.flow for item in items], get_size(items[0].logits))
    blended = iter(blend_neighbors(ops, warped, all_neighbors))
    return [item if neighbors is None else replace(item, logits=next(blended)) for item, neighbors in tasks]
