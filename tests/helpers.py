"""Create media files, run the CLI in a subprocess, and decode its output without vidsal's readers."""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import imageio_ffmpeg
import numpy as np
from PIL import Image

from vidsal_cli.media.array_reader import read_array_frames
from vidsal_cli.structures.saliency_frame import SaliencyFrame

SAMPLE = Path(__file__).parent.parent / "samples" / "astronaut.mp4"
COMMAND = [sys.executable, "-m", "vidsal_cli"]
TONE = ("-f", "lavfi", "-i", "sine=440:d=2")


def run_cli(*arguments, status=0, **options):
    process = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def run_cli_json(*arguments, **options):
    return json.loads(run_cli(*arguments, "--json", **options).stdout)


def run_cli_expecting_error(*arguments, status=1, **options):
    """Return the only line on stderr."""
    (line,) = run_cli(*arguments, status=status, **options).stderr.splitlines()
    return line


def run_ffmpeg(*arguments):
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y", *map(str, arguments)], check=True)
    return arguments[-1]


def make_clip(path, *options, frames=6, size="160x120", filters="null", inputs=()):
    """Re-encode the sample's first `frames` frames. The sample is ffmpeg input 0; `inputs` start at index 1."""
    graph = f"trim=end_frame={frames},scale=s={size},setsar=1,{filters}"
    return run_ffmpeg("-i", SAMPLE, *inputs, "-filter:v:0", graph, "-fps_mode", "passthrough", *options, path)


@dataclass
class Video:
    frames: list
    times: np.ndarray
    end: float
    """The end of the last frame's duration, in seconds."""
    codec: str
    pixel_format: str
    tags: tuple
    """Matrix, range, primaries and transfer, by their H.273 numbers."""
    audio_codecs: list

    @property
    def size(self):
        return self.frames[0].shape[1::-1]


def read_video(path):
    with av.open(f"file:{path}") as container:
        stream = container.streams.video[0]
        decoded = list(container.decode(stream))
        first, last = decoded[0], decoded[-1]
        return Video(
            [frame.to_ndarray(format="rgb24") for frame in decoded],
            np.array([frame.time for frame in decoded]),
            last.time + float(last.duration * last.time_base),
            stream.codec_context.codec.canonical_name,
            first.format.name,
            (first.colorspace, first.color_range, first.color_primaries, first.color_trc),
            [track.codec_context.codec.canonical_name for track in container.streams.audio],
        )


def read_audio_packets(path, track=0):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=track) if packet.size]


def find_audio_onset(path):
    """Return the timestamp, in seconds, of the first audio sample above 0.2 of full scale."""
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            samples = frame.to_ndarray()[0]
            onset_indices = np.flatnonzero(np.abs(samples) > 0.2 * (1 if samples.dtype.kind == "f" else 32768))
            if len(onset_indices):
                return frame.time + onset_indices[0] / frame.sample_rate
    raise AssertionError(f"{path} is silent")


def read_image_array(path):
    return np.asarray(Image.open(path))


def read_png_directory(directory):
    return [read_image_array(path) for path in sorted(Path(directory).glob("*.png"))]


def list_file_names(directory):
    return sorted(path.name for path in Path(directory).iterdir() if path.name != ".vidsal-files")


def compute_mean_difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


@cache
def read_sample_frames():
    return read_video(SAMPLE).frames


def read_small_frames(count, size=(160, 120)):
    return [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in read_sample_frames()[:count]]


def write_frames(directory, frames, pattern="{:03d}.png"):
    directory.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(directory / pattern.format(index))
    return directory


def make_texture(rng, height, width, blur=2.0):
    noise = cv2.GaussianBlur(rng.normal(size=(height, width, 3)), (0, 0), blur)
    return (128 + 45 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def make_moving_subject(count, size=(320, 240), step=4, seed=0):
    """Return frames and masks of the astronaut's head moving right by `step` pixels over a static background."""
    width, height = size
    background = make_texture(np.random.default_rng(seed), height, width) // 4 + np.uint8((60, 90, 70))
    head_size = height // 2
    head = cv2.resize(read_sample_frames()[0][:150, 130:280], (head_size, head_size), interpolation=cv2.INTER_AREA)
    disc = (
        cv2.circle(
            np.zeros((head_size, head_size), np.uint8), (head_size // 2, head_size // 2), head_size // 2 - 1, 1, -1
        )
        > 0
    )
    frames, masks = [], []
    for offset in np.cumsum(np.broadcast_to(step, count)):
        frame, mask = background.copy(), np.zeros((height, width), bool)
        region = np.s_[
            head_size // 2 : head_size // 2 + head_size, head_size // 4 + offset : head_size // 4 + offset + head_size
        ]
        frame[region][disc], mask[region] = head[disc], disc
        frames.append(frame)
        masks.append(mask)
    return frames, masks


def make_saliency_frames(maps, frames=None, rate=Fraction(24), shots=None):
    """Yield a `SaliencyFrame` with zero flow for each of `maps`."""
    frames = frames or [np.zeros((*saliency_map.shape, 3), np.uint8) for saliency_map in maps]
    for frame, saliency_map in zip(read_array_frames(frames, rate), maps, strict=True):
        frame = replace(frame, shot=shots[frame.index]) if shots else frame
        yield SaliencyFrame(frame, np.zeros((160, 160, 2), np.float32), frame.index - 1, saliency_map=saliency_map)


def list_descendant_processes(pid):
    """Return command lines by process id, on Linux. A process that exits during the scan is omitted."""
    processes = {}
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, path.read_text().split()):
                processes |= {child: Path(f"/proc/{child}/cmdline").read_text(), **list_descendant_processes(child)}
    return processes
