"""Progress reporting that is independent of the terminal."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

ProgressCallback = Callable[[float], None]
"""Advances a task by an amount, in the unit of its total."""

ProgressFactory = Callable[[str, float | None], AbstractContextManager[ProgressCallback]]
"""Opens a task, given its label and its total (None if unknown)."""


@contextmanager
def no_progress(label: str, total: float | None) -> Iterator[ProgressCallback]:
    yield lambda amount: None
