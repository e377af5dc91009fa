"""Mask propagation: the saliency network proposes objects, and SAM tracks them forwards and backwards."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import count

from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.models.mask_propagator import MaskPropagator
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.stages.propagation.window import TrackingWindow
from vidsal_cli.stages.protocols import map_shots
from vidsal_cli.structures.keyframes import KeyframeLogits


class PropagationStage:
    """Replaces each keyframe's logits, and labels its pixels with track ids that are unique over the stream."""

    min_look_ahead = 1

    def __init__(self, propagator: MaskPropagator, config: PropagationConfig | None = None) -> None:
        self.propagator, self.config = propagator, config or PropagationConfig()

    def __call__(self, keyframes: Generator[KeyframeLogits], executor: StreamExecutor) -> Generator[KeyframeLogits]:
        return map_shots(partial(self._process_shot, track_ids=count(1)), keyframes)

    def _process_shot(self, keyframes: Iterator[KeyframeLogits], track_ids: Iterator[int]) -> Iterator[KeyframeLogits]:
        window = TrackingWindow(self.propagator, self.config, track_ids)
        for keyframe in keyframes:
            if window.is_full():
                yield from window.emit_keyframes(len(window.keyframes) // 2)
            window.append_keyframe(keyframe)
        yield from window.emit_keyframes(len(window.keyframes))
