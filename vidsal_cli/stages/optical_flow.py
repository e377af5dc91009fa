"""Optical flow between frames."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.flow import FlowEstimator
from vidsal_cli.flow.frames import estimate_frame_flows
from vidsal_cli.stages.protocols import map_shots
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.keyframes import FrameGroup, Keyframe, KeyframeBatch, count_frames
from vidsal_cli.structures.saliency_frame import SaliencyFrame


def estimate_keyframe_flow(
    estimator: FlowEstimator, groups: Iterable[FrameGroup], executor: StreamExecutor
) -> Generator[Keyframe]:
    def process_batch(batch: list[FrameGroup]) -> KeyframeBatch:
        flows = estimate_frame_flows(estimator, [(group.frame, group.reference_frame) for group in batch])
        return [
            Keyframe(group.frame, flow, group.reference_frame.index, group.skipped)
            for group, flow in zip(batch, flows, strict=True)
        ]

    return executor.map_batches(process_batch, groups, estimator.batch_size, estimator.thread_count, count_frames)


def estimate_adjacent_flow(
    estimator: FlowEstimator, results: Iterable[SaliencyFrame], executor: StreamExecutor
) -> Generator[SaliencyFrame]:
    """Replace each flow by the flow to the previous frame or, for a shot's first frame, to the next."""

    def process_batch(batch: list[tuple[SaliencyFrame, Frame]]) -> list[SaliencyFrame]:
        flows = estimate_frame_flows(estimator, [(result.frame, reference) for result, reference in batch])
        return [
            replace(result, flow=flow, reference_index=reference.index)
            for (result, reference), flow in zip(batch, flows, strict=True)
        ]

    pairs = map_shots(_pair_with_adjacent_frame, results)
    return executor.map_batches(process_batch, pairs, estimator.batch_size, estimator.thread_count)


def _pair_with_adjacent_frame(shot: Iterator[SaliencyFrame]) -> Iterator[tuple[SaliencyFrame, Frame]]:
    first = next(shot)
    second = next(shot, first)
    yield first, second.frame
    if second is not first:
        yield from ((result, previous.frame) for previous, result in pairwise(chain((first, second), shot)))
