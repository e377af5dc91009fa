"""The interfaces of the optional stages."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Protocol

from vidsal_cli.core.arrays import Array, DenseArray
from vidsal_cli.core.streams import StreamExecutor, close_iterator
from vidsal_cli.dense import DenseOps
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.keyframes import KeyframeLogits


class LogitsStage(Protocol):
    min_look_ahead: int
    """The smallest `StreamExecutor.look_ahead` that the stage supports."""

    def __call__(self, keyframes: Generator[KeyframeLogits], executor: StreamExecutor, /) -> Generator[KeyframeLogits]:
        """Yield one output for each input, in order. Closing the generator closes `keyframes`."""


type Upsampler = Callable[[DenseOps, Sequence[Frame], DenseArray], Array]
"""Converts a batch of logits, at any resolution, to host maps at the frames' size. Several threads call it."""


class _FrameRecord(Protocol):
    @property
    def frame(self) -> Frame: ...


def map_shots[Item: _FrameRecord, Output](
    process_shot: Callable[[Iterator[Item]], Iterable[Output]], items: Iterable[Item]
) -> Generator[Output]:
    """Call `process_shot` on the items of each shot, and chain its outputs. Closing the generator closes `items`."""
    try:
        for _, shot in groupby(items, lambda item: item.frame.shot):
            yield from process_shot(shot)
    finally:
        close_iterator(items)


def apply_by_layout[Item: _FrameRecord, Output](
    process_batch: Callable[[list[Item]], list[Output]],
) -> Callable[[list[Item]], list[Output]]:
    """Wrap `process_batch`, so that each call has frames of one `Frame.layout`. Images in a sequence may differ."""
    return lambda batch: [
        output for _, items in groupby(batch, lambda item: item.frame.layout) for output in process_batch(list(items))
    ]


def map_dense[Item, Task, Output](
    ops: DenseOps,
    executor: StreamExecutor,
    prepare: Callable[[Item], Task],
    process_batch: Callable[[list[Task]], list[Output]],
    items: Iterable[Item],
) -> Generator[Output]:
    """Run `prepare` on all cores, then `process_batch` on batches for `ops`. Batches of one need no second queue."""
    if ops.batch_size == 1:
        return executor.map(lambda item: process_batch([prepare(item)])[0], items)
    return executor.map_batches(process_batch, executor.map(prepare, items), ops.batch_size, 1)
