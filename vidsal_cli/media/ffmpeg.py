"""Running the bundled ffmpeg executable."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import imageio_ffmpeg

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.formats import INPUT_RESTRICTIONS, get_file_url


def format_options(options: Mapping[str, str]) -> list[str]:
    return [part for name, value in options.items() for part in (f"-{name}", value)]


def get_input_arguments(path: Path) -> list[str]:
    return [*format_options(INPUT_RESTRICTIONS), "-i", get_file_url(path)]


def get_ffmpeg_command(arguments: Sequence[str]) -> list[str]:
    return [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", *arguments]


def run_ffmpeg(arguments: Sequence[str], output_path: Path) -> None:
    """Run ffmpeg with `arguments`, overwriting `output_path`. On failure, raise `VidsalError` with its first error."""
    command = get_ffmpeg_command([*arguments, "-y", get_file_url(output_path)])
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    if process.returncode:
        message = re.sub(r"^(\[[^\]]*\] *)+", "", process.stderr.partition("\n")[0]).strip().rstrip(".")
        raise VidsalError(f"cannot write {output_path}: {message or f'ffmpeg exited with status {process.returncode}'}")
