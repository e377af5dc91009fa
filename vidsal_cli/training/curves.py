"""The log of a training run, as CSV and as a plot."""

import csv
import io

from matplotlib.figure import Figure

LOG_FILE_NAMES = ("log.csv", "curves.png")
_COLUMNS = ("step", "minutes", "size", "loss", "held_out_J")


def render_log_files(log: list[dict[str, float]]) -> tuple[bytes, bytes]:
    """Return the contents of `LOG_FILE_NAMES`."""
    table, plot = io.StringIO(), io.BytesIO()
    writer = csv.DictWriter(table, _COLUMNS)
    writer.writeheader()
    writer.writerows(log)
    metrics = [name for name in ("loss", "held_out_J") if any(name in row for row in log)]
    figure = Figure(figsize=(5 * len(metrics), 3.5), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        axes.plot(*zip(*((row["step"], row[name]) for row in log if name in row), strict=True), marker=".")
        axes.set(xlabel="step", ylabel=name.replace("_", " "))
        axes.grid(alpha=0.3)
    figure.savefig(plot, format="png")
    return table.getvalue().encode(), plot.getvalue()
