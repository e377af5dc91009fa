"""`vidsal export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from vidsal_cli.commands import options
from vidsal_cli.commands.console import print_message
from vidsal_cli.jobs.export import export_model


def export(
    model: Annotated[Literal["fast", "large"], Argument(help="The network to export.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    weights: Annotated[
        Path | None, Option("--weights", help="A file from `vidsal train`, instead of the bundled one.")
    ] = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Write a network as a self-contained ONNX graph."""
    export_model(model, output, weights=weights, overwrite=overwrite)
    if not quiet:
        print_message(f"{model}, {output.stat().st_size / 1e6:.1f} MB → {output}")
