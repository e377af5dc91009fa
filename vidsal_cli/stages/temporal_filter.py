"""Motion-compensated averaging of each keyframe's logits over a short window.

The filter has no state beyond that window, so nothing that the network stops predicting can persist. A neighbor counts
only where its warped image matches, so a part that moves too fast for the flow keeps the keyframe's own logits.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate

from vidsal_cli.core.streams import StreamExecutor, iterate_with_neighbors
from vidsal_cli.dense import OPENCV_OPS, DenseOps
from vidsal_cli.ops.flow_warp import compose_flows, compute_photometric_confidence, invert_flow
from vidsal_cli.ops.image import get_size
from vidsal_cli.ops.logits import SATURATION_LOGIT
from vidsal_cli.stages.protocols import map_dense, map_shots
from vidsal_cli.stages.warping import Neighbor, blend_neighbors
from vidsal_cli.structures.keyframes import KeyframeLogits

type _Window = tuple[list[KeyframeLogits], KeyframeLogits, list[KeyframeLogits]]


@dataclass(frozen=True)
class TemporalFilterConfig:
    radius_seconds: Fraction = Fraction(1, 8)
    """Keyframes this near are averaged. An adjacent keyframe also counts at less than twice this distance."""
    gain: float = 1
    """Multiplies the mean logits. Above 1, it removes the faint background of an underconfident network."""
    stride: int = 1
    """Divides the logits' width and height, for this stage and the later ones."""


class TemporalFilterStage:
    min_look_ahead = 0

    def __init__(self, ops: DenseOps = OPENCV_OPS, config: TemporalFilterConfig = TemporalFilterConfig()) -> None:
        self._ops, self.config = ops, config

    def __call__(self, keyframes: Generator[KeyframeLogits], executor: StreamExecutor) -> Generator[KeyframeLogits]:
        def list_windows(shot: Iterator[KeyframeLogits]) -> Iterator[_Window]:
            return iterate_with_neighbors(
                shot, executor.look_ahead, lambda *pair: _get_interval_seconds(*pair) <= self.config.radius_seconds
            )

        windows = map_shots(list_windows, keyframes)
        return map_dense(self._ops, executor, self._weight_neighbors, self._filter_batch, windows)

    def _weight_neighbors(self, window: _Window) -> tuple[KeyframeLogits, list[Neighbor]]:
        earlier, current, later = window
        # Each keyframe's flow points to the one before it.
        backward_flows = accumulate((item.keyframe.flow for item in (current, *earlier)), compose_flows)
        forward_flows = accumulate((invert_flow(item.keyframe.flow) for item in later), compose_flows)
        neighbors = []
        for neighbor, flow in (*zip(earlier, backward_flows, strict=False), *zip(later, forward_flows, strict=True)):
            if _get_interval_seconds(current, neighbor) < 2 * self.config.radius_seconds:
                image, reference = (item.frame.get_resized_rgb(len(flow)) for item in (current, neighbor))
                neighbors.append(
                    Neighbor(neighbor.logits, flow, compute_photometric_confidence(image, reference, flow))
                )
        total_weight = 1 + sum(neighbor.weight for neighbor in neighbors)
        return current, [neighbor._replace(weight=neighbor.weight / total_weight) for neighbor in neighbors]

    def _filter_batch(self, batch: list[tuple[KeyframeLogits, list[Neighbor]]]) -> list[KeyframeLogits]:
        items, all_neighbors = zip(*batch, strict=True)
        size = get_size(items[0].logits[:: self.config.stride, :: self.config.stride])
        logits = self._ops.resize(self._ops.stack([item.logits for item in items]), size)
        # Clipping keeps one keyframe from outweighing two confident ones.
        logits = logits.clip(-SATURATION_LOGIT, SATURATION_LOGIT)
        filtered = blend_neighbors(self._ops, logits, all_neighbors, SATURATION_LOGIT) * self.config.gain
        return [replace(item, logits=item_logits) for item, item_logits in zip(items, filtered, strict=True)]


def _get_interval_seconds(first: KeyframeLogits, second: KeyframeLogits) -> Fraction:
    return abs(first.frame.time_seconds - second.frame.time_seconds)
