"""Terminal output: progress and messages on stderr, results on stdout."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from vidsal_cli.core.progress import ProgressCallback, ProgressFactory, no_progress

_UNLIMITED_WIDTH = 10_000
_flags: dict[str, str] = {}


def _escape_unprintable(text: str) -> str:
    """Return one line in which a file name cannot inject terminal control sequences."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def register_flags(flags: Mapping[str, str]) -> None:
    """Set the flag of each parameter name of the running command."""
    _flags.clear()
    _flags.update(flags)


def print_message(message: str) -> None:
    """Print one line to stderr, with each parameter name in backticks replaced by its flag."""
    message = re.sub(r"`(\w+)`", lambda match: _flags.get(match[1], match[0]), message)
    print(_escape_unprintable(message), file=sys.stderr)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print a column of labels and columns of numbers, at full width, so that no digit is truncated."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(header[0], *(Column(title, justify="right") for title in header[1:]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_escape_unprintable(cell)) for cell in row))
    Console(width=_UNLIMITED_WIDTH).print(table)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def create_progress_factory(quiet: bool) -> ProgressFactory:
    return no_progress if quiet else _show_progress_bar


@contextmanager
def _show_progress_bar(label: str, total: float | None) -> Iterator[ProgressCallback]:
    """With a `total` of 1, amounts are fractions of the task. Otherwise they are frame counts."""
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class FrameRateColumn(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            return Text("" if total == 1 else f"{task.completed:.0f} frames, {task.speed or 0:.1f} fps")

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        FrameRateColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=total)

        def advance(amount: float) -> None:
            bar.advance(task, amount)
            # The frame count in a header can be too low. The bar then becomes indeterminate.
            if total not in (None, 1) and bar.tasks[0].completed > (total or 0):
                bar.tasks[0].total = None

        yield advance
