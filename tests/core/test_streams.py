import itertools
import random
import threading
import time

import pytest

from vidsal_cli.core.streams import (
    batched,
    flatten_batches,
    iterate_with_look_ahead,
    iterate_with_neighbors,
    parallel_map,
    raise_if_cancelled,
)


@pytest.mark.parametrize("seed", range(8))
def test_parallel_map_preserves_order(seed):
    rng = random.Random(seed)
    delays = [rng.random() / 1000 for _ in range(rng.randrange(30))]

    def sleep_and_return(batch):
        time.sleep(batch[0])
        return batch

    assert (
        list(flatten_batches(parallel_map(sleep_and_return, batched(delays, rng.randint(1, 5)), rng.randint(1, 4))))
        == delays
    )


def test_parallel_map_applies_backpressure_and_close_ends_source_and_threads():
    produced, closed, thread_count = [], [], threading.active_count()

    def count_forever():
        try:
            for number in itertools.count():
                produced.append(number)
                yield number
        finally:
            closed.append(True)

    stream = parallel_map(abs, parallel_map(abs, count_forever(), 2), 2)
    next(stream)
    time.sleep(0.1)
    assert len(produced) <= 10
    stream.close()
    assert closed
    assert threading.active_count() == thread_count


@pytest.mark.parametrize(
    "stream", [lambda: parallel_map(lambda n: 1 // n, [1, 0]), lambda: parallel_map(abs, (1 // n for n in (1, 0)))]
)
def test_parallel_map_raises_error_after_earlier_outputs(stream):
    results = stream()
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_iterate_with_look_ahead_yields_following_items():
    assert list(iterate_with_look_ahead([2, 1, 3, 1], lambda count: count)) == [
        (2, [1, 3]),
        (1, [3]),
        (3, [1]),
        (1, []),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_iterate_with_neighbors_matches_definition_and_limits_read_ahead(seed):
    rng = random.Random(seed)
    items, max_later = sorted(rng.sample(range(40), rng.randrange(20))), rng.randrange(5)
    source, index = iter(items), -1
    for index, actual in enumerate(iterate_with_neighbors(source, max_later, lambda a, b: abs(a - b) <= 4)):
        earlier, later = (
            candidates[:1] + [item for item in candidates[1:] if abs(item - items[index]) <= 4]
            for candidates in (items[:index][::-1], items[index + 1 : index + 1 + max_later])
        )
        assert actual == (earlier, items[index], later)
        assert len(items) - source.__length_hint__() <= index + 1 + max_later
    assert index + 1 == len(items)


def test_raise_if_cancelled_stops_stage_after_consumer_closes():
    def yield_once_then_poll():
        yield 0
        for _ in range(3000):
            raise_if_cancelled()
            time.sleep(0.01)
        finished.append(True)

    finished = []
    stream = parallel_map(str, parallel_map(abs, yield_once_then_poll()))
    assert next(stream) == "0"
    stream.close()
    assert not finished
