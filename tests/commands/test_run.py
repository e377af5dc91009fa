import os
import re
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error, invoke_cli_json
from tests.helpers import (
    COMMAND,
    compute_iou,
    compute_mean_difference,
    list_file_names,
    make_clip,
    make_moving_subject,
    read_image_array,
    read_png_directory,
    read_small_frames,
    read_video,
    run_cli,
    run_ffmpeg,
    write_frames,
)
from vidsal_cli import __version__
from vidsal_cli.models.devices import resolve_device


@pytest.mark.parametrize("flow", ["dis", "farneback", "ldof"])
def test_frames_segments_moving_object_and_saves_backward_flow(flow):
    frames, masks = make_moving_subject(3)
    invoke_cli("frames", write_frames(Path("dir"), frames), "--save-maps", "--save-flow", "--flow", flow, "-o", "out")
    for index, mask in enumerate(masks):
        assert compute_iou(read_image_array(f"out/{index:03d}.png") > 127, mask) > 0.85
        content = Path(f"out/{index:03d}.flo").read_bytes()
        assert struct.unpack_from("<fii", content) == (202021.25, 320, 240)
        flow_field = np.frombuffer(content, "<f4", offset=12).reshape(240, 320, 2)
        assert np.median(flow_field[mask], 0) == pytest.approx((-4 if index else 4, 0), abs=0.3)
        assert np.median(flow_field[~mask], 0) == pytest.approx((0, 0), abs=0.3)


def test_saved_flow_includes_camera_motion():
    image = read_small_frames(1, (200, 150))[0]
    invoke_cli(
        "frames", write_frames(Path("dir"), [image[:120, :160], image[3:123, 6:166]]), "--save-maps", "--save-flow"
    )
    flow_field = np.fromfile("dir_flow/001.flo", "<f4", offset=12).reshape(-1, 2)
    assert np.median(flow_field, 0) == pytest.approx((6, 3), abs=0.2)


def test_run_and_frames_give_equal_maps():
    write_frames(Path("dir"), make_moving_subject(4)[0])
    run_ffmpeg("-framerate", 24, "-i", "dir/%03d.png", "-c:v", "ffv1", "same.mkv")
    from_video, from_frames = (
        invoke_cli_json("run", "same.mkv", "--save-maps"),
        invoke_cli_json("frames", "dir", "--save-maps"),
    )
    assert from_video["settings"] == from_frames["settings"]
    assert list_file_names("same_maps") == [f"{index:06d}.png" for index in range(4)]
    assert compute_mean_difference(read_png_directory("same_maps"), read_png_directory("dir_maps")) < 1


@pytest.mark.parametrize(
    ("arguments", "expected_names"),
    [
        ((), ["clip_saliency.mp4"]),
        (("--save-maps",), ["clip_maps"]),
        (("-o", "out.MOV", "--save-maps", "--save-flow"), ["out.MOV", "out_flow", "out_maps"]),
        (("-o", "results.v2"), ["results.v2"]),
        (("-o", "new/deep/out.jpg"), ["new"]),
    ],
)
def test_output_paths_match_documentation(video, arguments, expected_names):
    invoke_cli("run", video, *arguments)
    assert list_file_names(".") == ["clip.mp4", *expected_names]


def test_render_styles_match_saved_maps(video):
    invoke_cli("run", video, "--save-maps")
    for style in ("map", "mask", "panels", "stages"):
        invoke_cli("run", video, "--render", style, "-o", style)
    maps = np.array(read_png_directory("clip_maps"))
    assert (maps.dtype, maps.shape) == (np.uint8, (6, 120, 160))
    assert np.array_equal(read_png_directory("map"), maps)
    assert np.array_equal(read_png_directory("mask"), (maps > 127) * 255)
    frame, flow_image, saliency_map = np.split(read_png_directory("panels")[1], 3, axis=1)
    assert compute_mean_difference(frame, read_video(video).frames[1]) < 4
    assert flow_image.max(2).min() > 180
    assert flow_image.min() < 100
    assert np.array_equal(saliency_map[..., 0], maps[1])
    assert read_png_directory("stages")[0].shape == (2 * (288 + 24), 4 * (384 + 2), 3)


def test_map_video_uses_full_range(video):
    invoke_cli("run", video, "--render", "map", "-o", "out.mp4", "--save-maps", "--crf", 1)
    assert compute_mean_difference(np.array(read_video("out.mp4").frames)[..., 1], read_png_directory("out_maps")) < 1.5


def test_lower_crf_gives_larger_file(video):
    for crf in (10, 40):
        invoke_cli("run", video, "-o", f"{crf}.mp4", "--crf", crf)
    assert Path("10.mp4").stat().st_size > 2 * Path("40.mp4").stat().st_size


@pytest.mark.parametrize("name", ["one.jpg", "one.mp4"])
def test_single_frame_has_zero_flow(name):
    invoke_cli("run", make_clip(name, frames=1), "--render", "panels", "-o", "out.png")
    _, flow_image, saliency_map = np.split(read_image_array("out.png"), 3, axis=1)
    assert flow_image.min() == 255
    assert saliency_map[90, 70, 0] > 200


@pytest.mark.parametrize(
    "name", ["-dash", 'it\'s "a" b', "http:x", "concat:a|b", "100%03d", "видео 動画", "[red]$(x);\n"]
)
def test_special_characters_in_file_names_are_literal(video, name):
    video.rename(f"{name}.mp4")
    invoke_cli("run", f"--output={name} out.mp4", "--save-maps", "--", f"{name}.mp4")
    assert len(read_video(f"{name} out.mp4").frames) == len(list_file_names(f"{name} out_maps")) == 6


def test_summary_is_one_line_and_json_has_settings(video):
    result = invoke_cli("run", video, "--device", "cpu")
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert "6 frames" in result.stderr
    assert "on cpu" in result.stderr
    assert invoke_cli("run", video, "--quiet").stderr == ""
    summary = invoke_cli_json("run", video, "--flow", "farneback", "--end", 0.1, "--device", "cpu")
    assert (summary["frames"], summary["damaged"]) == (3, False)
    expected = {"model": "fast", "flow": "farneback", "device": "cpu", "backend": "onnxruntime", "crf": 23, "end": 0.1}
    assert expected.items() <= summary["settings"].items()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_bar_is_shown_on_terminal(video):
    controller, terminal = os.openpty()
    environment, output = os.environ | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen([*COMMAND, "run", video], stderr=terminal, env=environment) as process, suppress(OSError):
        os.close(terminal)
        while chunk := os.read(controller, 1 << 16):
            output += chunk
    text = output.decode(errors="replace")
    assert process.returncode == 0
    assert "fast on" in text
    assert "frames," in text


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (("-o", "out.gif"), ".gif"),
        (("--render", "sketch"), "sketch"),
        (("--model", "huge"), "huge"),
        (("--device", "tpu"), "tpu"),
        (("--start", "1:99"), "1:99"),
        (("--start", "2", "--end", "1"), "--end"),
        (("--crf", "99"), "--crf"),
        (("--size", "1080"), "--size"),
        (("--size", "64x64", "--save-maps"), "--size"),
        (("--crop-path", "crop.csv"), "--render reframe"),
        (("--contact-sheet", "sheet.txt"), "--contact-sheet"),
        (("-o", "a.png", "--contact-sheet", "a.png"), "two outputs"),
        (("-o", "-", "--tracks", "-"), "stdout"),
        (("--tracks", "-", "--json"), "stdout"),
        (("--tracks", "-", "--out-dir", "out"), "stdout"),
    ],
)
def test_usage_error_names_invalid_value(arguments, expected_text):
    assert expected_text in invoke_cli_expecting_error("run", "clip.mp4", *arguments, status=2)


@pytest.mark.parametrize("device", ["cuda:99", "mps"])
def test_absent_device_is_an_error(video, device):
    if resolve_device("auto") == device:
        pytest.skip("this machine has it")
    assert f"device {device} is not available" in invoke_cli_expecting_error("run", video, "--device", device)
    assert list_file_names(".") == ["clip.mp4"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (("--help",), 0),
        (("train", "--help"), 0),
        (("run", "a", "--flow", "b"), 2),
        (("run", "clip.mp4", "--device", "cpu"), 0),
    ],
)
def test_cpu_run_and_help_do_not_import_torch(video, arguments, status):
    log = run_cli(*arguments, status=status, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported


def test_run_writes_nothing_to_home_directory(video, tmp_path):
    """The runtime's telemetry, if it were on, would store a device identifier there."""
    (home := tmp_path / "home").mkdir()
    run_cli("run", video, "--device", "cpu", env={"HOME": str(home), "PATH": os.environ["PATH"]})
    assert list_file_names(home) == []


def test_version_flag_prints_version():
    assert invoke_cli("--version").stdout == f"vidsal {__version__}\n"


def test_bench_rates_are_consistent_with_elapsed_time(video):
    start_time = time.perf_counter()
    actual = invoke_cli_json("bench", video, "--frames", 4)
    elapsed_seconds = time.perf_counter() - start_time
    assert (actual["frames"], actual["size"]) == (4, [160, 120])
    assert 4 / actual["end_to_end_fps"] + 4 / actual["transcode_fps"] < elapsed_seconds
    expected_ratio = actual["transcode_fps"] / actual["end_to_end_fps"]
    assert actual["times_transcode"] == pytest.approx(expected_ratio, rel=0.02, abs=0.01)
    stage_names = list(actual["stage_fps"])
    assert (stage_names[0], stage_names[-2:]) == ("decode", ["render", "encode"])
    assert {"flow", "network"} <= set(stage_names)
    if sys.platform == "linux":
        peak_kilobytes = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
        assert actual["peak_memory_mb"]["vidsal"] == pytest.approx(peak_kilobytes / 1024, rel=0.5)


def test_bench_without_video_prints_table_for_generated_clip():
    result = invoke_cli("bench", "--frames", 2)
    assert "2 frames" in result.stderr
    assert "1280×720" in result.stderr
    fps, milliseconds = map(float, re.search(r"decode +([\d.]+) +([\d.]+)", result.stdout).groups())
    assert fps * milliseconds == pytest.approx(1000, rel=0.1)
