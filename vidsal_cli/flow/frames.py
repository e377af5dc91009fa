"""Running a flow estimator on decoded frames."""

from collections.abc import Sequence

import numpy as np

from vidsal_cli.core.arrays import Flow
from vidsal_cli.flow import FlowEstimator
from vidsal_cli.structures.frame import Frame


def estimate_frame_flows(estimator: FlowEstimator, pairs: Sequence[tuple[Frame, Frame]]) -> list[Flow]:
    """Return the flow of each (frame, reference frame), at `estimator.input_size`. A frame's flow to itself is 0."""
    images, reference_images = (
        [frame.get_resized_rgb(estimator.input_size) for frame in frames] for frames in zip(*pairs, strict=True)
    )
    return [
        np.zeros_like(flow) if frame is reference else flow
        for (frame, reference), flow in zip(pairs, estimator(images, reference_images), strict=True)
    ]
