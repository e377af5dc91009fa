"""One network pass on each whole keyframe."""

from collections.abc import Generator, Iterable

from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.dense import OPENCV_OPS, DenseOps
from vidsal_cli.models.protocols import Segmenter, preprocess_flow
from vidsal_cli.stages.protocols import apply_by_layout
from vidsal_cli.structures.keyframes import Keyframe, KeyframeBatch, KeyframeLogits, LogitsBatch, count_frames


def segment_keyframes(
    segmenter: Segmenter,
    keyframes: Iterable[Keyframe],
    executor: StreamExecutor,
    ops: DenseOps = OPENCV_OPS,
    return_intermediates: bool = False,
) -> Generator[KeyframeLogits]:
    spec = segmenter.input_spec

    @apply_by_layout
    def process_batch(batch: KeyframeBatch) -> LogitsBatch:
        images = ops.resize_frames([keyframe.frame for keyframe in batch], spec.size)
        flows = ops.stack([preprocess_flow(keyframe.flow, spec) for keyframe in batch]) if spec.camera_motion else None
        outputs = segmenter.predict_logits(images, flows, return_intermediates)
        return [KeyframeLogits(keyframe, *output) for keyframe, output in zip(batch, outputs, strict=True)]

    return executor.map_batches(process_batch, keyframes, segmenter.batch_size, segmenter.thread_count, count_frames)
