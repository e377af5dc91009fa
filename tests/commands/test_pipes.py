"""`-` as the input, the output and the track file."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error
from tests.helpers import COMMAND, SAMPLE, list_file_names, read_audio_packets, read_video, run_ffmpeg


def test_stdin_to_stdout_keeps_frames_timestamps_and_audio(video):
    source = Path(run_ffmpeg("-i", video, "-c", "copy", "in.mkv"))
    result = subprocess.run([*COMMAND, "run", "-", "-o", "-"], input=source.read_bytes(), capture_output=True)
    assert result.returncode == 0, result.stderr
    assert list_file_names(".") == ["clip.mp4", "in.mkv"]
    assert b"6 frames" in result.stderr
    Path("out.mkv").write_bytes(result.stdout)
    assert read_video("out.mkv").times == pytest.approx(read_video(source).times, abs=1e-3)
    assert read_audio_packets("out.mkv") == read_audio_packets(source)


def test_tracks_on_stdout_writes_no_video(video):
    rows = map(json.loads, invoke_cli("run", video, "--tracks", "-").stdout.splitlines())
    assert [row["frame"] for row in rows] == list(range(6))
    assert [path.name for path in Path().iterdir()] == ["clip.mp4"]


@pytest.mark.parametrize("options", [(), ("-o", "-", "--save-maps")])
def test_stdin_needs_explicit_output_path(options):
    assert "--output" in invoke_cli_expecting_error("run", "-", *options, status=2)


@pytest.mark.parametrize("flag", ["-o", "--tracks"])
def test_closed_stdout_ends_run_quietly(flag):
    with subprocess.Popen(
        [*COMMAND, "run", SAMPLE, flag, "-"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
