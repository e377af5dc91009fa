"""Writing a network as an ONNX file."""

from pathlib import Path

from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.ownership import OverwritePolicy, validate_not_input, validate_output_file, write_output
from vidsal_cli.jobs.options import PathLike


def export_model(model: str, output: PathLike, *, weights: PathLike | None = None, overwrite: bool = False) -> None:
    """Write `fast` or `large` to `output` as a self-contained graph, with `weights` or else the bundled weights."""
    from vidsal_cli.models import export

    path, weights_path, policy = Path(output), None if weights is None else Path(weights), OverwritePolicy(overwrite)
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"{path}: `output` must end in .onnx")
    validate_not_input([path], [weights_path] if weights_path else [])
    validate_output_file(path, policy)
    content = export.export_model(model, weights_path)
    with write_output(path, policy) as temporary_path:
        temporary_path.write_bytes(content)
