"""The scheduling policy of the calling thread."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_scheduling_policy() -> Iterator[None]:
    """Undo a library's change. Run as root on Linux, SVT-AV1 gives the thread that opens it a real-time priority."""
    if sys.platform != "linux":
        yield
        return
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        if os.sched_getscheduler(0) != policy:
            os.sched_setscheduler(0, policy, parameters)
