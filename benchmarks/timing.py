"""Timing whole commands."""

import subprocess
import sys
import time
from pathlib import Path
from typing import BinaryIO

import imageio_ffmpeg

FFMPEG = (imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y")
VIDSAL = (sys.executable, "-m", "vidsal_cli")
X264 = ("-c:v", "libx264", "-preset", "veryfast", "-c:a", "copy")
FRAME_RATE = 30


def time_command(*command: object, stdin: BinaryIO | None = None) -> float:
    """Return the wall-clock duration in seconds."""
    start_seconds = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdin=stdin, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_seconds


def make_clip(video: Path, clip: Path, size: str, frame_count: int) -> None:
    """Write `video` to `clip`, scaled to `size` and looped to `frame_count` frames at `FRAME_RATE`."""
    # Unlike -t, -frames:v would let the copied audio run on for minutes.
    length = "-r", FRAME_RATE, "-t", frame_count / FRAME_RATE
    time_command(*FFMPEG, "-stream_loop", -1, "-i", video.absolute(), *length, "-s", size, *X264, "-crf", 20, clip)
