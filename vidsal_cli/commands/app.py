"""The `vidsal` program: its commands and exit statuses."""

import os
import sys
from typing import Annotated

import typer

from vidsal_cli import __version__
from vidsal_cli.commands.bench import bench
from vidsal_cli.commands.console import print_message, register_flags
from vidsal_cli.commands.evaluate import evaluate
from vidsal_cli.commands.export import export
from vidsal_cli.commands.frames import frames
from vidsal_cli.commands.run import run
from vidsal_cli.commands.signals import find_signal, install_signal_handlers
from vidsal_cli.commands.train import train
from vidsal_cli.core.allocator import configure_allocator
from vidsal_cli.core.errors import EXTRAS, UsageError, VidsalError, format_error, format_missing_package_message
from vidsal_cli.core.limits import MAX_FRAME_PIXELS

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(run)
app.command()(frames)
app.command()(bench)
app.command()(export)
app.command()(train)
app.command("eval")(evaluate)


@app.callback(invoke_without_command=True)
def _run_root_command(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Segment the salient object in every frame of a video."""
    if version:
        print(f"vidsal {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
        raise typer.Exit(UsageError.exit_status)
    parameters = context.command.commands[context.invoked_subcommand].params  # type: ignore[attr-defined]
    register_flags({item.name: item.opts[0] for item in parameters if item.opts[0].startswith("--")})


def main() -> None:
    configure_allocator()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    # OpenCV reads this when it is imported, and then refuses an image by its header, before decoding it.
    os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(MAX_FRAME_PIXELS)
    install_signal_handlers()
    sys.exit(run_command(sys.argv[1:]))


def run_command(arguments: list[str]) -> int:
    """Run one command and return its exit status. An error that the user can act on is printed as one line."""
    try:
        return app(arguments, prog_name="vidsal", standalone_mode=False) or 0
    except BaseException as error:
        if not (description := _describe_error(error)):
            raise
    message, status = description
    print_message(f"vidsal: {message}")
    return status


def _describe_error(error: BaseException) -> tuple[str, int] | None:
    """Return the message and the exit status, or None for an error that is a defect."""
    if interruption := find_signal(error):
        return "interrupted", interruption.exit_status
    if isinstance(error, VidsalError):
        return str(error), error.exit_status
    if isinstance(error, typer.TyperException):
        return error.format_message(), error.exit_code
    # OpenCV reports exhausted memory with its own error, which cannot be named here without importing it.
    if isinstance(error, OSError | MemoryError) or type(error).__module__ == "cv2":
        return format_error(error), 1
    if isinstance(error, ModuleNotFoundError) and (package := str(error.name).partition(".")[0]) in EXTRAS:
        return format_missing_package_message(package), 1
    return None
