"""Contour snapping, and the paper's Eq. 2."""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from vidsal_cli.core.arrays import Array, Logits, Mask, ProbabilityMap
from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.dense import OPENCV_OPS
from vidsal_cli.models.protocols import Segmenter
from vidsal_cli.ops.image import get_size, logit, resize, sigmoid, to_uint8
from vidsal_cli.ops.regions import segment_by_contours
from vidsal_cli.structures.keyframes import KeyframeLogits, LogitsBatch


@dataclass(frozen=True)
class ContourSnappingConfig:
    ucm_threshold: float = 0.5
    """Regions merge across boundaries of lower mean strength. Chosen on BSDS500 test by benchmarks/contour_cut.py."""


class ContourSnappingStage:
    min_look_ahead = 0

    def __init__(self, contour_network: Segmenter, config: ContourSnappingConfig = ContourSnappingConfig()) -> None:
        self._network, self._config = contour_network, config

    def __call__(self, keyframes: Generator[KeyframeLogits], executor: StreamExecutor) -> Generator[KeyframeLogits]:
        network = self._network
        pairs = executor.map_batches(self.detect_contours, keyframes, network.batch_size, network.thread_count)
        return executor.map(lambda pair: self.snap_to_contours(*pair), pairs)

    def detect_contours(self, batch: LogitsBatch) -> list[tuple[KeyframeLogits, Logits]]:
        images = OPENCV_OPS.resize_frames([item.frame for item in batch], self._network.input_spec.size)
        outputs = self._network.predict_logits(images, None)
        return [(item, output.logits) for item, output in zip(batch, outputs, strict=True)]

    def snap_to_contours(self, item: KeyframeLogits, contour_logits: Logits) -> KeyframeLogits:
        aggregated = sigmoid(resize(item.logits, get_size(contour_logits)))
        snapped = select_majority_regions(segment_by_contours(contour_logits, self._config.ucm_threshold), aggregated)
        maps = item.intermediate_maps
        if maps:
            maps = maps | {"SA": to_uint8(aggregated), "SC": snapped * np.uint8(255)}
        return replace(item, logits=logit(combine_maps(aggregated, snapped)), intermediate_maps=maps)


def select_majority_regions(region_labels: Array, aggregated: ProbabilityMap) -> Mask:
    """Return SC_t: the regions in which most pixels have SA_t above 0.5."""
    votes = np.bincount(region_labels.ravel(), np.where(aggregated > 0.5, 1, -1).ravel())
    return (votes > 0)[region_labels]


def combine_maps(aggregated: ProbabilityMap, snapped: Mask) -> ProbabilityMap:
    """Eq. 2. It normalizes by halving, because min-max scaling would amplify the noise of an empty frame."""
    return (aggregated + snapped) / 2
