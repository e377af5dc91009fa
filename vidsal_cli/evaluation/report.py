"""The paper's three plots, and a table of every sequence."""

import csv
import io
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vidsal_cli.core.ownership import OverwritePolicy
from vidsal_cli.evaluation.metrics import BETA_SQUARED, Scores
from vidsal_cli.evaluation.protocol import METRIC_NAMES, Evaluation
from vidsal_cli.media.directory_writer import DirectoryWriter


def write_report(evaluations: Sequence[Evaluation], directory: Path, policy: OverwritePolicy) -> None:
    """Write `REPORT_FILE_NAMES` into `directory`."""
    names = [evaluation.name for evaluation in evaluations]
    means = [evaluation.overall.means for evaluation in evaluations]
    # Without parse_math=False, a dollar sign in a directory name starts a formula.
    with closing(DirectoryWriter(directory, policy)) as writer, matplotlib.rc_context({"text.parse_math": False}):
        for file_name, plot in _PLOTS.items():
            figure, buffer = Figure(figsize=(5, 4), layout="constrained"), io.BytesIO()
            plot(figure.subplots(), names, means)
            figure.savefig(buffer, format="png", dpi=110)
            writer.write(file_name, buffer.getvalue())
        writer.write(_TABLE_FILE_NAME, _format_sequence_table(evaluations).encode(errors="replace"))
        writer.commit()


def _add_legend_and_grid(axes: Axes, names: list[str]) -> None:
    axes.legend(axes.lines, names, loc="lower center")
    axes.grid(alpha=0.3)


def _plot_precision_recall(axes: Axes, names: list[str], means: list[Scores]) -> None:
    for scores in means:
        axes.plot(scores.recall, scores.precision)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1))
    _add_legend_and_grid(axes, names)


def _plot_f_measure(axes: Axes, names: list[str], means: list[Scores]) -> None:
    for scores in means:
        axes.plot(scores.f_measure)
    axes.set(xlabel="Threshold", ylabel=f"F-measure (β² = {BETA_SQUARED})", xlim=(0, 255), ylim=(0, 1))
    _add_legend_and_grid(axes, names)


def _plot_mean_absolute_error(axes: Axes, names: list[str], means: list[Scores]) -> None:
    positions = range(len(names))
    bars = axes.barh(
        positions, [scores.mean_absolute_error for scores in means], color=[f"C{position}" for position in positions]
    )
    axes.bar_label(bars, fmt="%.4f", padding=3)
    axes.set_yticks(positions, names)
    axes.set(xlabel="MAE (lower is better)", xmargin=0.2)
    axes.invert_yaxis()


_PLOTS: dict[str, Callable[[Axes, list[str], list[Scores]], None]] = {
    "pr_curve.png": _plot_precision_recall,
    "f_measure_curve.png": _plot_f_measure,
    "mae.png": _plot_mean_absolute_error,
}
_TABLE_FILE_NAME = "sequences.csv"
REPORT_FILE_NAMES = (*_PLOTS, _TABLE_FILE_NAME)


def _format_sequence_table(evaluations: Sequence[Evaluation]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["name", "sequence", "frames", *METRIC_NAMES])
    for evaluation in evaluations:
        for sequence, summary in evaluation.sequences.items():
            writer.writerow(
                [
                    _escape_formula(evaluation.name),
                    _escape_formula(sequence),
                    summary.frame_count,
                    *summary.get_metrics().values(),
                ]
            )
    return text.getvalue()


def _escape_formula(name: str) -> str:
    """Prefix an apostrophe where a spreadsheet would evaluate `name` as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
