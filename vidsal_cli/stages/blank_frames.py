"""An empty map for a frame of one color."""

from collections.abc import Generator
from dataclasses import replace

from vidsal_cli.core.arrays import BACKGROUND_LOGIT
from vidsal_cli.core.streams import StreamExecutor, serial_map
from vidsal_cli.ops.image import is_blank
from vidsal_cli.structures.keyframes import KeyframeLogits


class BlankFrameStage:
    min_look_ahead = 0

    def __call__(self, keyframes: Generator[KeyframeLogits], executor: StreamExecutor) -> Generator[KeyframeLogits]:
        return serial_map(_clear_if_blank, keyframes)


def _clear_if_blank(item: KeyframeLogits) -> KeyframeLogits:
    return replace(item, logits=0 * item.logits + BACKGROUND_LOGIT) if is_blank(item.frame.thumbnail) else item
