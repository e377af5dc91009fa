from pathlib import Path

import numpy as np
import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error, invoke_cli_json
from tests.helpers import list_file_names, make_clip, read_png_directory, read_video, write_frames
from vidsal_cli.pipeline.runner import Pipeline


def write_gradient_maps(count, shape=(120, 160), directory="maps"):
    """Map n is uniform, with the value 10 n."""
    return write_frames(Path(directory), [np.full(shape, 10 * index, np.uint8) for index in range(count)])


def read_map_values(directory):
    return [int(image.max()) for image in read_png_directory(directory)]


@pytest.mark.parametrize(
    "style", ["overlay", "objects", "mask", "cutout", "blur", "reframe", "replace --background teal"]
)
def test_from_maps_equals_direct_render(video, style, monkeypatch):
    arguments = ("run", video, "--render", *style.split())
    invoke_cli("run", video, "--render", "map", "-o", "matte.mkv", "--save-maps")
    invoke_cli(*arguments, "-o", "expected")
    monkeypatch.delattr(Pipeline, "__init__")
    for maps in ("matte_maps", "matte.mkv"):
        invoke_cli(*arguments, "--from-maps", maps, "-o", "actual")
        np.testing.assert_array_equal(read_png_directory("actual"), read_png_directory("expected"))


def test_from_maps_keeps_audio_and_timestamps(video):
    summary = invoke_cli_json("run", video, "--from-maps", write_gradient_maps(6), "-o", "out.mp4")
    actual, expected = read_video("out.mp4"), read_video(video)
    assert actual.times == pytest.approx(expected.times)
    assert actual.audio_codecs == expected.audio_codecs
    assert "model" not in summary["settings"]


@pytest.mark.parametrize(
    ("count", "shape", "expected_texts"),
    [
        (4, (120, 160), ("4 maps", "6 frames")),
        (9, (120, 160), ("9 maps", "6 frames")),
        (6, (60, 80), ("80×60", "160×120")),
    ],
)
def test_from_maps_mismatch_names_both_values_and_writes_nothing(video, count, shape, expected_texts):
    message = invoke_cli_expecting_error("run", video, "--from-maps", write_gradient_maps(count, shape), status=2)
    assert all(text in message for text in expected_texts)
    assert list_file_names(".") == ["clip.mp4", "maps"]


def test_from_maps_matte_video_with_wrong_count_is_refused(video):
    message = invoke_cli_expecting_error("run", video, "--from-maps", make_clip("matte.mkv", frames=4), status=2)
    assert "4 maps, but 6 frames" in message


@pytest.mark.parametrize(("count", "expected_values"), [(6, [20, 30, 40]), (3, [0, 10, 20])])
def test_from_maps_with_time_range_accepts_maps_of_source_or_of_range(video, count, expected_values):
    maps = write_gradient_maps(count)
    invoke_cli("run", video, "--from-maps", maps, "--start", 0.08, "--end", 0.2, "--save-maps", "-o", "out")
    assert read_map_values("out") == expected_values


def test_from_maps_matches_names_and_reports_gap(video):
    invoke_cli("run", video, "--from-maps", write_gradient_maps(6), "--save-maps", "-o", "named")
    for name in ("000000.png", "000004.png"):
        Path("named", name).unlink()
    arguments = ("run", video, "--from-maps", "named", "--save-maps", "-o", "out", "--start", 0.08)
    invoke_cli(*arguments, "--end", 0.15)
    assert read_map_values("out") == [20, 30]
    assert "000004" in invoke_cli_expecting_error(*arguments, status=2)


def test_from_maps_uses_subdirectory_of_each_sequence():
    for name, count in (("a", 2), ("b", 3)):
        write_frames(Path("frames", name), [np.zeros((120, 160, 3), np.uint8)] * count)
        write_gradient_maps(count, directory=f"maps/{name}")
    invoke_cli("frames", "frames", "--from-maps", "maps", "--save-maps", "-o", "out")
    assert (read_map_values("out/a"), read_map_values("out/b")) == ([0, 10], [0, 10, 20])


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (("--save-maps", "-o", "maps", "--overwrite"), "input"),
        (("--model", "paper"), "--from-maps"),
        (("--point", "1,1"), "--from-maps"),
        (("--render", "stages"), "--from-maps"),
        (("--out-dir", "out"), "--from-maps"),
    ],
)
def test_from_maps_refuses_conflicting_options(video, options, expected_text):
    maps = write_gradient_maps(6)
    assert expected_text in invoke_cli_expecting_error("run", video, "--from-maps", maps, *options, status=2)
