from fractions import Fraction

import numpy as np
import pytest

from vidsal_cli.structures.time_range import TimeRange

TIMES = [Fraction(index, 3) for index in range(40)]


def make_random_range(rng):
    start, end = sorted(rng.choice(TIMES, 2))
    return TimeRange(start, end if rng.random() < 0.8 else None)


@pytest.mark.parametrize("seed", range(10))
def test_adjacent_ranges_partition_timeline(seed):
    first, second = sorted(np.random.default_rng(seed).choice(TIMES, 2))
    ranges = TimeRange(end_seconds=first), TimeRange(first, second), TimeRange(second)
    assert [sum(each.contains_time(time) for each in ranges) for time in TIMES] == [1] * len(TIMES)


@pytest.mark.parametrize("seed", range(30))
def test_clip_interval_equals_set_intersection(seed):
    rng = np.random.default_rng(seed)
    time_range, (start, end) = make_random_range(rng), sorted(rng.choice(TIMES, 2))
    inside = [time for time in TIMES if start <= time < end and time_range.contains_time(time)]
    assert time_range.clip_interval(start, end) == ((inside[0], inside[-1] + Fraction(1, 3)) if inside else None)
