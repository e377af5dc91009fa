"""Ordered, concurrent stream processing with bounded memory."""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from queue import SimpleQueue

_MAX_WORKERS = 8
"""More workers only add frames in flight."""

_EXIT_TIMEOUT_SECONDS = 5
"""How long interpreter exit waits for a producer thread, which may be blocked in the caller's iterable."""

_CANCEL_EVENTS: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancel_events", default=())
"""One event for each `parallel_map` downstream of the current thread."""

_IS_WORKER_THREAD = ContextVar("is_worker_thread", default=False)


def get_core_count() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


def get_worker_count() -> int:
    return min(get_core_count(), _MAX_WORKERS)


def is_worker_thread() -> bool:
    """Return whether a `parallel_map` is calling. Its other threads then occupy the other cores."""
    return _IS_WORKER_THREAD.get()


def close_iterator(items: Iterable[object]) -> None:
    if isinstance(items, Generator):
        items.close()


def batched[Item](
    items: Iterable[Item], size: int, get_weight: Callable[[Item], int] = lambda item: 1
) -> Generator[list[Item]]:
    """Yield a list as soon as the weights of its items sum to `size`. Closing the generator closes `items`."""
    batch, weight = list[Item](), 0
    try:
        for item in items:
            batch.append(item)
            weight += get_weight(item)
            if weight >= size:
                yield batch
                batch, weight = [], 0
        if batch:
            yield batch
    finally:
        close_iterator(items)


def flatten_batches[Item](batches: Iterable[Iterable[Item]]) -> Generator[Item]:
    try:
        for batch in batches:
            yield from batch
    finally:
        close_iterator(batches)


def parallel_map[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], thread_count: int = 1
) -> Generator[Output]:
    """Like `map`, but up to `thread_count + 1` items ahead of the consumer. Closing the generator closes `items`."""
    pending: SimpleQueue[Future[Output] | BaseException | None] = SimpleQueue()
    free_slots, cancelled = threading.Semaphore(thread_count + 1), threading.Event()
    cancel_events = (*_CANCEL_EVENTS.get(), cancelled)

    def submit_items() -> None:
        _CANCEL_EVENTS.set(cancel_events)
        try:
            for item in items:
                pending.put(pool.submit(function, item))
                free_slots.acquire()
                if cancelled.is_set():
                    break
        except BaseException as error:
            pending.put(error)
        finally:
            pending.put(None)
            close_iterator(items)

    def stop_threads(timeout: float | None) -> None:
        cancelled.set()
        free_slots.release()
        pool.shutdown(cancel_futures=True)
        producer.join(timeout)

    pool = ThreadPoolExecutor(thread_count, initializer=_IS_WORKER_THREAD.set, initargs=(True,))
    producer = threading.Thread(target=submit_items, daemon=True)
    producer.start()
    # A generator that is still open at exit is closed during finalization, when threads can no longer be joined.
    atexit.register(stop_threads, _EXIT_TIMEOUT_SECONDS)
    try:
        while (entry := pending.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            output = entry.result()
            free_slots.release()
            yield output
    finally:
        if not sys.is_finalizing():
            atexit.unregister(stop_threads)
            stop_threads(None)


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if a downstream consumer has closed. Call it in a stage that yields rarely."""
    if any(event.is_set() for event in _CANCEL_EVENTS.get()):
        raise CancelledError


def serial_map[Item, Output](function: Callable[[Item], Output], items: Iterable[Item]) -> Generator[Output]:
    try:
        yield from map(function, items)
    finally:
        close_iterator(items)


def defer_source_error[Item, Output](
    process: Callable[[Generator[Item]], Generator[Output]], source: Iterable[Item]
) -> Generator[Output]:
    """Yield from `process(source)`. If `source` raises, `process` sees its end, and the error follows the last output.

    No stage in `process` therefore loses the items that it has buffered.
    """
    errors: list[Exception] = []

    def read_until_error() -> Generator[Item]:
        try:
            yield from source
        except Exception as error:
            errors.append(error)

    yield from process(read_until_error())
    if errors:
        raise errors.pop()


@dataclass(frozen=True)
class StreamExecutor:
    look_ahead: int
    """How many later keyframes a stage may wait for. At 0, all work is unbatched and on the caller's thread."""

    def map[Item, Output](
        self, function: Callable[[Item], Output], items: Iterable[Item], thread_count: int | None = None
    ) -> Generator[Output]:
        """`thread_count` defaults to `get_worker_count()`."""
        if not self.look_ahead:
            return serial_map(function, items)
        return parallel_map(function, items, thread_count or get_worker_count())

    def map_batches[Item, Output](
        self,
        function: Callable[[list[Item]], list[Output]],
        items: Iterable[Item],
        batch_size: int,
        thread_count: int | None,
        get_weight: Callable[[Item], int] = lambda item: 1,
    ) -> Generator[Output]:
        batches = batched(items, batch_size if self.look_ahead else 1, get_weight)
        return flatten_batches(self.map(function, batches, thread_count))


def iterate_with_look_ahead[Item](
    items: Iterable[Item], get_count: Callable[[Item], int]
) -> Iterator[tuple[Item, list[Item]]]:
    """Yield each item with the `get_count(item)` items that follow it, or as many as remain."""
    iterator = iter(items)
    window = deque(islice(iterator, 1))
    while window:
        item = window.popleft()
        window.extend(islice(iterator, max(get_count(item) - len(window), 0)))
        yield item, list(islice(window, get_count(item)))


def iterate_with_neighbors[Item](
    items: Iterator[Item], max_later: int, is_near: Callable[[Item, Item], bool] | None = None
) -> Iterator[tuple[list[Item], Item, list[Item]]]:
    """Yield (earlier, current, later), with both lists ordered from the nearest item outwards.

    Each list has the adjacent item, and any further ones that satisfy `is_near(current, item)`. No more than
    `max_later` items are read ahead.
    """

    def select_neighbors(current: Item, candidates: Iterable[Item]) -> list[Item]:
        return [item for index, item in enumerate(candidates) if not index or (is_near and is_near(current, item))]

    earlier, later = list[Item](), deque[Item]()
    while (current := later.popleft() if later else next(items, None)) is not None:
        while len(later) < max_later and (not later or (is_near and is_near(current, later[-1]))):
            if (item := next(items, None)) is None:
                break
            later.append(item)
        earlier = select_neighbors(current, earlier)
        yield earlier, current, select_neighbors(current, later)
        earlier = [current, *earlier]
