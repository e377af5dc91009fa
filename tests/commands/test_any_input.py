"""Property tests over size, frame rate, rotation, file name and truncation."""

import resource
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import COMMAND, list_file_names, make_clip, read_video, run_cli_expecting_error, run_ffmpeg

STYLES = ("overlay", "map", "blur", "mask")


@pytest.mark.parametrize("seed", range(16))
def test_random_input_gives_correct_output_or_one_error_line(seed):
    rng = np.random.default_rng(seed)
    size, rate, count = rng.integers(2, 200, 2), rng.choice(["1/3", "12", "30000/1001", "120"]), int(rng.integers(1, 9))
    rotation, name = rng.choice([0, 90, 180, 270]), "".join(rng.choice(list("a b'\"%:-é語;[],=\\"), 6)) + ".mp4"
    options = ("-pix_fmt", "yuv444p", "-g", 1, "-enc_time_base", "1/30000", "-video_track_timescale", 30000)
    make_clip(
        "unrotated.mp4",
        *options,
        frames=count,
        size="{}x{}".format(*size),
        filters=f"settb=1/30000,setpts=N/({rate})/TB",
    )
    complete = Path(
        run_ffmpeg(
            "-display_rotation", rotation, "-i", "unrotated.mp4", "-c", "copy", "-movflags", "faststart", "complete.mp4"
        )
    )
    content = complete.read_bytes()[: int(complete.stat().st_size * rng.random()) if seed % 2 else None]
    Path(name).write_bytes(content)
    Path("out.webm").write_text("previous")
    result = subprocess.run(
        [*COMMAND, "run", "-q", "--overwrite", "-o", "out.webm", "--render", rng.choice(STYLES), "--", name],
        capture_output=True,
    )
    assert result.returncode in ((1, 3) if seed % 2 else (0,)), result.stderr
    assert len(result.stderr.splitlines()) == (result.returncode != 0)
    assert Path(name).read_bytes() == content
    assert list_file_names(".") == sorted([name, "unrotated.mp4", "complete.mp4", "out.webm"])
    if result.returncode == 1:
        assert Path("out.webm").read_text() == "previous"
        return
    actual = read_video("out.webm")
    assert actual.size == tuple(size[:: -1 if rotation % 180 else 1])
    assert actual.times == pytest.approx(
        read_video(complete).times[: len(actual.times) if result.returncode else None], abs=1e-3
    )


def create_oversized_png():
    def create_chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + create_chunk(b"IHDR", header)
        + create_chunk(b"IDAT", zlib.compress(bytes(10**6)))
        + create_chunk(b"IEND", b"")
    )


def test_oversized_input_is_refused_within_memory_limit():
    Path("huge.png").write_bytes(create_oversized_png())
    run_ffmpeg("-f", "lavfi", "-i", "color=s=8400x8400", "-frames:v", 1, "-c:v", "mjpeg", "huge.avi")
    make_clip("stretched.mkv", frames=1, size="16x4096", filters="setsar=sar=4000:max=4000")
    for name in ("huge.png", "huge.avi", "stretched.mkv"):
        line = run_cli_expecting_error(
            "run", name, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        )
        assert "over the limit" in line
