"""The stages that follow the full-resolution map. They need no network."""

from collections.abc import Generator, Iterable
from functools import partial

import numpy as np

from vidsal_cli.core.arrays import Uint8Plane
from vidsal_cli.core.streams import StreamExecutor, defer_source_error, serial_map
from vidsal_cli.flow import create_flow_estimator
from vidsal_cli.pipeline.config import StreamConfig
from vidsal_cli.stages.optical_flow import estimate_adjacent_flow
from vidsal_cli.stages.postprocess_config import PostprocessConfig
from vidsal_cli.stages.postprocessing import postprocess_map
from vidsal_cli.stages.shot_detection import ShotDetector
from vidsal_cli.stages.tracking import track_objects
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.saliency_frame import SaliencyFrame


def postprocess_stream(results: Generator[SaliencyFrame], config: StreamConfig) -> Generator[SaliencyFrame]:
    if config.needs_tracking:
        results = track_objects(results, config.postprocess)
    if config.postprocess == PostprocessConfig():
        return results
    return StreamExecutor(config.look_ahead).map(partial(postprocess_map, config=config.postprocess), results)


def postprocess_maps(
    pairs: Iterable[tuple[Frame, Uint8Plane]], config: StreamConfig, needs_shots: bool = False
) -> Generator[SaliencyFrame]:
    """Track and postprocess existing maps, each at the size of its frame.

    Flow is estimated only for tracking or `config.adjacent_flow`; otherwise each frame is its own reference. Shots
    are detected in those cases, and if `needs_shots`.
    """
    estimator, detector = create_flow_estimator("dis"), ShotDetector()
    zero_flow = np.zeros((estimator.input_size, estimator.input_size, 2), np.float32)
    needs_flow = config.needs_tracking or config.adjacent_flow

    def create_result(pair: tuple[Frame, Uint8Plane]) -> SaliencyFrame:
        frame = detector.assign_shot(pair[0]) if needs_flow or needs_shots else pair[0]
        return SaliencyFrame(frame, zero_flow, frame.index, pair[1])

    def process(source: Iterable[tuple[Frame, Uint8Plane]]) -> Generator[SaliencyFrame]:
        results = serial_map(create_result, source)
        if needs_flow:
            results = estimate_adjacent_flow(estimator, results, StreamExecutor(config.look_ahead))
        return postprocess_stream(results, config)

    return defer_source_error(process, pairs)
