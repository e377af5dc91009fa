"""Reading and writing media without a network, and inspecting the result with the ffmpeg executable."""

import subprocess
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import imageio_ffmpeg
import numpy as np

from vidsal_cli.media.containers import EncoderConfig
from vidsal_cli.media.sources import open_reader
from vidsal_cli.media.video_writer import VideoWriter
from vidsal_cli.structures.time_range import TimeRange

SAMPLE_RATE = 48000


def read_frames(path):
    reader = open_reader(Path(path))
    frames = list(reader.frames())
    assert reader.decode_error is None
    return frames


def transcode(source, output, start=0, end=None, is_corrupt=False, **config):
    """Copy the frames of `source` to `output`, and return the notices and the decode error."""
    time_range = TimeRange(Fraction(str(start)), end and Fraction(str(end)))
    reader = open_reader(Path(source), time_range, numbered=False)
    writer = VideoWriter(Path(output), Path(output), reader, EncoderConfig(**config))
    try:
        for frame in reader.frames():
            writer.write(frame, frame.output_pixels)
        writer.finish()
    finally:
        writer.abort()
    decode_error = reader.decode_error or writer.decode_error
    assert bool(decode_error) == is_corrupt, decode_error
    return SimpleNamespace(notices=writer.notices, decode_error=decode_error)


def capture_ffmpeg(*arguments):
    """Return the stdout of ffmpeg, which must report no error."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *map(str, arguments), "-"]
    process = subprocess.run(command, capture_output=True, check=True)
    assert not process.stderr, process.stderr
    return process.stdout


def decode_audio(path, channel_count=1, stream=0):
    """Return every stored sample as (count, channels) float32 at `SAMPLE_RATE`, even those that an edit list hides."""
    options = ("-ignore_editlist", 1) if Path(path).suffix in (".mp4", ".mov") else ()
    data = capture_ffmpeg(*options, "-i", path, "-map", f"0:a:{stream}", "-ar", SAMPLE_RATE, "-f", "f32le")
    return np.frombuffer(data, np.float32).reshape(-1, channel_count)


def make_audio_input(expression, seconds=1, layout="mono"):
    return "-f", "lavfi", "-i", f"aevalsrc='{expression}':d={seconds}:s={SAMPLE_RATE}:c={layout}"
