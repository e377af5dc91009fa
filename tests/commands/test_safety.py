"""Each failure prints one line, sets the exit status, keeps existing files and leaves no temporary file."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error
from tests.helpers import (
    COMMAND,
    SAMPLE,
    TONE,
    list_descendant_processes,
    list_file_names,
    make_clip,
    read_small_frames,
    read_video,
    run_cli_expecting_error,
    run_ffmpeg,
    write_frames,
)

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_run_refuses_output_that_is_the_input(video, link):
    before, output = video.read_bytes(), "link.mp4" if link else video.name
    if link:
        link(video, output)
    assert "is an input" in invoke_cli_expecting_error("run", video, "-o", output, "--overwrite", status=2)
    assert video.read_bytes() == before


@pytest.mark.parametrize(
    ("source", "output"), [("dir", "dir"), ("dir", "link"), ("dir", "dir/000.png"), ("linked", "dir"), ("set", "set")]
)
def test_frames_refuses_output_that_contains_input_frames(source, output):
    write_frames(Path("dir"), read_small_frames(2))
    write_frames(Path("set/a"), read_small_frames(2), "{}.jpg")
    Path("link").symlink_to("dir")
    Path("linked").mkdir()
    Path("linked/5.png").symlink_to("../dir/000.png")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "input" in invoke_cli_expecting_error("frames", source, "-o", output, "--save-maps", status=2)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_rerun_keeps_edited_and_foreign_files_in_maps_directory(video):
    invoke_cli("run", video, "--save-maps")
    for name in ("notes.txt", "000099.png", "000005.png"):
        Path("clip_maps", name).write_text("user data")
    make_clip(video, frames=2)
    invoke_cli("run", video, "--save-maps")
    assert list_file_names("clip_maps") == ["000000.png", "000001.png", "000005.png", "000099.png", "notes.txt"]
    make_clip(video)
    assert "000005.png" in invoke_cli_expecting_error("run", video, "--save-maps", status=2)
    assert Path("clip_maps/000005.png").read_text() == "user data"
    assert len(list_file_names("clip_maps")) == 5


def test_overwrite_keeps_file_permissions(video):
    Path("out.mp4").touch(0o600)
    invoke_cli("run", video, "-o", "out.mp4", "--overwrite")
    assert Path("out.mp4").stat().st_mode & 0o777 == 0o600


def test_single_images_accumulate_in_one_directory():
    for name in ("a.jpg", "b.jpg"):
        invoke_cli("run", make_clip(name, frames=1), "-o", "out")
    assert list_file_names("out") == ["a.png", "b.png"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("suffix", "options"), [("mp4", ("-movflags", "faststart")), ("mkv", ()), ("avi", ())])
def test_truncated_video_writes_decodable_frames_with_status_3(suffix, options, seed):
    content = Path(make_clip(f"content.{suffix}", "-g", 1, "-t", 1, *options, frames=24, inputs=TONE)).read_bytes()
    Path(f"truncated.{suffix}").write_bytes(
        content[: int(len(content) * np.random.default_rng(seed).uniform(0.3, 0.9))]
    )
    assert "is damaged" in invoke_cli_expecting_error(
        "run", f"truncated.{suffix}", "-o", "out.mp4", "--quiet", status=3
    )
    actual = read_video("out.mp4")
    assert 3 < len(actual.frames) < 24
    assert actual.audio_codecs


def test_corrupt_background_is_named_instead_of_source(video):
    content = Path(make_clip("background.mkv", "-g", 1, frames=4)).read_bytes()
    Path("background.mkv").write_bytes(content[: len(content) * 3 // 4])
    options = ("--render", "replace", "--background", "background.mkv", "--quiet")
    message = invoke_cli_expecting_error("run", video, *options, status=3)
    assert "damaged background background.mkv" in message
    assert video.name not in message


def test_corrupt_packet_does_not_end_run():
    content = bytearray(Path(make_clip("in.mp4", "-g", 4, frames=24)).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 200] = bytes(range(200))
    Path("in.mp4").write_bytes(content)
    invoke_cli("run", "in.mp4", "-o", "out.mp4", status=3)
    assert read_video("out.mp4").times[-1] == pytest.approx(23 / 24)


def test_invalid_input_prints_one_line_and_keeps_previous_output():
    Path("out.mp4").write_text("previous")
    Path("empty.mp4").touch()
    Path("text.mp4").write_text("hello")
    Path("text.png").write_text("hello")
    Path("empty").mkdir()
    run_ffmpeg(*TONE, "audio.m4a")
    for source in ("absent.mp4", "empty.mp4", "text.mp4", "text.png", "audio.m4a"):
        assert source in invoke_cli_expecting_error("run", source, "-o", "out.mp4", "--overwrite")
    assert "no images" in invoke_cli_expecting_error("frames", "empty", "-o", "out.mp4")
    assert "no frame" in invoke_cli_expecting_error(
        "run", SAMPLE, "--start", 99, "-o", "out.mp4", "--overwrite", "--save-maps"
    )
    assert Path("out.mp4").read_text() == "previous"
    assert len(list_file_names(".")) == 6


@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["in.mp4", "in.m3u8"])
def test_playlist_input_is_refused(script, name):
    make_clip("other.ts")
    Path(name).write_text(script)
    assert "not a video" in invoke_cli_expecting_error("run", name)


@pytest.mark.parametrize("arguments", [("-o", "out.mp4"), ("-o", "maps")])
def test_write_failure_keeps_previous_output(arguments):
    Path("out.mp4").write_text("previous")
    run_cli_expecting_error(
        "run",
        SAMPLE,
        "--overwrite",
        "--end",
        1,
        *arguments,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert list_file_names(".") == ["out.mp4"]
    assert Path("out.mp4").read_text() == "previous"


@requires_linux
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_signal_removes_temporary_files_and_keeps_previous_output(number, status):
    run_ffmpeg("-stream_loop", 50, "-i", SAMPLE, "-c", "copy", "long.mp4")
    Path("out.mp4").write_text("previous")
    process = subprocess.Popen(
        [*COMMAND, "run", "long.mp4", "-o", "out.mp4", "--save-maps", "--overwrite"], stderr=subprocess.PIPE, text=True
    )
    while not list(Path().glob("out_maps/*/*.png")):
        assert process.poll() is None
        time.sleep(0.02)
    children = list_descendant_processes(process.pid)
    process.send_signal(number)
    assert len(process.communicate(timeout=60)[1].splitlines()) == 1
    assert process.returncode == status
    assert not any(Path(f"/proc/{pid}").exists() for pid in children)
    assert list_file_names(".") == ["long.mp4", "out.mp4"]
    assert Path("out.mp4").read_text() == "previous"


@requires_linux
@pytest.mark.parametrize("output", ["/proc/out.mp4", "/proc/maps"])
def test_unwritable_directory_is_reported(video, output):
    assert f"cannot write {output}" in run_cli_expecting_error("run", video, "-o", output)
