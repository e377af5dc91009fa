"""`vidsal eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vidsal_cli.commands import options
from vidsal_cli.commands.console import create_progress_factory, print_json, print_message, print_table
from vidsal_cli.core.errors import UsageError


def evaluate(
    maps: Annotated[list[Path], Argument(help="Directories of maps, with one subdirectory per sequence.")],
    masks: Annotated[Path, Option(help="The ground-truth masks, in the same layout.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A directory for the plots and a per-sequence CSV.")
    ] = None,
    frame_stride: Annotated[int, Option("--every", min=1, help="Score every Nth frame.")] = 1,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Score saliency maps from any method against ground-truth masks."""
    if output and output.exists() and not output.is_dir():
        raise UsageError(f"{output} is a file, so it cannot be the output directory")
    from vidsal_cli.core.ownership import OverwritePolicy, validate_not_input, validate_output_file
    from vidsal_cli.evaluation.protocol import evaluate_maps

    policy = OverwritePolicy(overwrite)
    if output:
        # A missing plotting library or a refused output is reported before the scoring starts.
        from vidsal_cli.evaluation.report import REPORT_FILE_NAMES, write_report

        validate_not_input([output], [*maps, masks])
        for name in REPORT_FILE_NAMES:
            validate_output_file(output / name, policy)
    evaluations = evaluate_maps(maps, masks, frame_stride, create_progress_factory(quiet))
    if output:
        write_report(evaluations, output, policy)
    rows = [
        {"name": evaluation.name, "sequences": len(evaluation.sequences), "frames": evaluation.overall.frame_count}
        | evaluation.overall.get_metrics()
        for evaluation in evaluations
    ]
    if json:
        print_json(rows)
    else:
        cells = [[f"{value:.4f}" if isinstance(value, float) else str(value) for value in row.values()] for row in rows]
        print_table(list(rows[0]), cells)
    if len({frozenset(evaluation.sequences) for evaluation in evaluations}) > 1:
        print_message("vidsal: these directories have different sequences, so their scores are not comparable")
    if output and not quiet:
        print_message(f"Plots and sequences.csv → {output}")
