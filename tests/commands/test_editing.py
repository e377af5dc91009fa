"""Choosing objects, previews, contact sheets, postprocessing, output size and crop paths."""

import csv
import json
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.commands.cli import invoke_cli
from tests.helpers import (
    compute_mean_difference,
    list_file_names,
    make_clip,
    make_moving_subject,
    make_saliency_frames,
    read_image_array,
    read_png_directory,
    read_video,
    run_ffmpeg,
    write_frames,
)
from vidsal_cli import UsageError
from vidsal_cli.jobs.options import parse_background, parse_time
from vidsal_cli.render.contact_sheet import ContactSheet
from vidsal_cli.render.objects import get_object_color

LARGE_BOX, SMALL_BOX = np.s_[30:90, 10:60], np.s_[40:70, 110:140]


def make_map(*boxes):
    saliency_map = np.zeros((120, 160), np.uint8)
    for box in boxes:
        saliency_map[box] = 255
    return saliency_map


@pytest.fixture
def two_object_arguments(video):
    return "run", video, "--from-maps", write_frames(Path("maps"), [make_map(LARGE_BOX, SMALL_BOX)] * 6)


def test_render_objects_draws_each_box_in_color_of_its_track_id(two_object_arguments):
    invoke_cli(*two_object_arguments, "--render", "objects", "-o", "out", "--tracks", "tracks.jsonl")
    image, objects = (
        read_png_directory("out")[0],
        json.loads(Path("tracks.jsonl").read_text().split("\n")[0])["objects"],
    )
    assert [item["id"] for item in objects] == [1, 2]
    for item in objects:
        left, top, right, bottom = item["box"]
        assert (image[bottom - 1, left:right] == get_object_color(item["id"])).all()
        assert image[top - 12 : top - 2, left + 2 : left + 12].max(axis=2).min() < 100, "the id is drawn in black"


@pytest.mark.parametrize(("ids", "boxes"), [([1], [LARGE_BOX]), ([2], [SMALL_BOX]), ([1, 2], [LARGE_BOX, SMALL_BOX])])
def test_object_id_keeps_only_selected_objects(two_object_arguments, ids, boxes):
    invoke_cli(*two_object_arguments, *(f"--object-id={value}" for value in ids), "--save-maps", "-o", "out")
    np.testing.assert_array_equal(read_png_directory("out"), [make_map(*boxes)] * 6)


def test_object_id_that_never_appears_is_named(two_object_arguments):
    completed = invoke_cli(*two_object_arguments, "--object-id=2", "--object-id=7", "-o", "out.mp4", "--quiet")
    assert "no frame has --object-id 7: --render objects" in completed.stderr


TRANSPARENT_COLORS = {"white": (255, 255, 255), "black": (0, 0, 0), "cutout": (200, 40, 90)}


@pytest.mark.parametrize("suffix", ["", ".mov"])
@pytest.mark.parametrize("name", TRANSPARENT_COLORS)
def test_from_maps_reads_transparent_pixels_as_background(video, name, suffix):
    expected = cv2.blur(make_map(LARGE_BOX), (5, 5))
    maps = write_frames(
        Path("maps"), [np.dstack([np.full((120, 160, 3), TRANSPARENT_COLORS[name], np.uint8), expected])] * 6
    )
    if suffix:
        maps = run_ffmpeg("-i", "maps/%03d.png", "-c:v", "prores_ks", "-pix_fmt", "yuva444p10le", "maps.mov")
    invoke_cli("run", video, "--from-maps", maps, "--save-maps", "-o", "out")
    np.testing.assert_allclose(read_png_directory("out"), np.int16([expected] * 6), atol=2 if suffix else 0)


def test_from_maps_keeps_gray_levels_beside_erased_pixels(video):
    gray, alpha = make_map(LARGE_BOX) // 2, np.full((120, 160), 255, np.uint8)
    alpha[:60] = 0
    maps = write_frames(Path("maps"), [np.dstack([gray, gray, gray, alpha])] * 6)
    invoke_cli("run", video, "--from-maps", maps, "--save-maps", "-o", "out")
    np.testing.assert_array_equal(read_png_directory("out")[0], gray * (alpha > 0))


@pytest.mark.parametrize(("dilate", "expected_width"), [(0, 50), (4, 58), (-4, 42)])
def test_fill_holes_precedes_dilate(video, dilate, expected_width):
    saliency_map = make_map(LARGE_BOX)
    saliency_map[50:70, 25:45] = 0
    maps = write_frames(Path("maps"), [saliency_map] * 6)
    invoke_cli("run", video, "--from-maps", maps, "--fill-holes", "--dilate", dilate, "--save-maps", "-o", "out")
    assert np.count_nonzero(read_png_directory("out")[0][60]) == expected_width


@pytest.mark.parametrize("style", ["map", "reframe", "replace --background background.mp4"])
def test_preview_equals_frame_of_full_render(style):
    make_clip("clip.mp4", "-g", 7, frames=72)
    make_clip("background.mp4", frames=17, filters="negate")
    arguments = ("run", "clip.mp4", "--render", *style.split())
    invoke_cli(*arguments, "-o", "full")
    for index, end_options in ((7, ("--end", 0.3)), (58, ())):
        invoke_cli(*arguments, "--start", f"{(index - 0.1) / 24:.4f}", *end_options, "-o", "frame.png")
        np.testing.assert_array_equal(read_image_array("frame.png"), read_image_array(f"full/{index:06d}.png"))


def test_preview_equals_full_render_far_from_seek_point():
    """The motion is slow, so most frames are interpolated, and the map depends on which frames are keyframes."""
    write_frames(Path("frames"), make_moving_subject(100, size=(240, 120), step=1)[0])
    run_ffmpeg(
        "-framerate", 24, "-i", "frames/%03d.png", "-pix_fmt", "yuv420p", "-g", 31, "-sc_threshold", 0, "clip.mp4"
    )
    invoke_cli("run", "clip.mp4", "--render", "map", "-o", "full")
    invoke_cli("run", "clip.mp4", "--render", "map", "--start", 3.79, "-o", "frame.png")
    np.testing.assert_array_equal(read_image_array("frame.png"), read_image_array("full/000091.png"))


def test_contact_sheet_alone_writes_no_video(video):
    invoke_cli("run", video, "--contact-sheet", "sheet.jpg")
    assert list_file_names(".") == ["clip.mp4", "sheet.jpg"]
    assert read_image_array("sheet.jpg").shape == (3 * (288 + 24), 4 * (384 + 2), 3)


@pytest.mark.parametrize("frame_count", [1, 5, 12, 191, 192, 193, 500])
def test_contact_sheet_samples_are_evenly_spaced(frame_count):
    sheet = ContactSheet()
    for result in make_saliency_frames([np.zeros((2, 64), np.uint8)] * frame_count, rate=Fraction(1)):
        sheet.add_result(result)
    samples, abrupt_thumbnails = sheet.select_thumbnails()
    expected_times = np.linspace(0, frame_count - 1, min(frame_count, 12))
    assert [item.time_seconds for item in samples] == pytest.approx(expected_times, abs=max(0.5, frame_count / 192))
    assert not abrupt_thumbnails


def test_contact_sheet_selects_largest_changes_except_at_cuts():
    steps = np.zeros(40, int)
    steps[[3, 9, 15, 20, 27, 33]] = 5, 30, 20, 90, 40, 25
    maps = [np.full((2, 64), value, np.uint8) for value in steps.cumsum()]
    sheet = ContactSheet()
    for result in make_saliency_frames(maps, rate=Fraction(1), shots=[0] * 20 + [1] * 20):
        sheet.add_result(result)
    assert [item.time_seconds for item in sheet.select_thumbnails()[1]] == [9, 15, 27, 33]


def test_crop_path_matches_reframed_images(video):
    maps = write_frames(Path("maps"), [make_map(SMALL_BOX)] * 6)
    invoke_cli("run", video, "--from-maps", maps, "--render", "reframe", "--crop-path", "crop.csv", "-o", "out")
    rows = list(csv.DictReader(Path("crop.csv").read_text().splitlines()))
    assert [int(row["frame"]) for row in rows] == list(range(6))
    for row, actual, frame in zip(rows, read_png_directory("out"), read_video(video).frames, strict=True):
        left, top, right, bottom = (round(float(row[name])) for name in ("left", "top", "right", "bottom"))
        assert left <= 110 < 140 <= right
        assert compute_mean_difference(actual, frame[top:bottom, left:right]) < 7


@pytest.mark.parametrize("style", ["overlay", "reframe"])
def test_size_sets_video_size(two_object_arguments, style):
    invoke_cli(*two_object_arguments, "--render", style, "--size", "90x200", "-o", "out.mp4")
    actual = read_video("out.mp4")
    assert (actual.size, len(actual.frames), actual.audio_codecs) == ((90, 200), 6, ["aac"])
    assert (actual.frames[0][:8].max() < 10) == (style == "overlay"), "only reframe fills another aspect ratio"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("green", (0, 255, 0)),
        ("Grey", (128,) * 3),
        ("teal", (0, 128, 128)),
        ("00b140", (0, 177, 64)),
        ("#f00", (255, 0, 0)),
        ((1, 2, 3), (1, 2, 3)),
    ],
)
def test_parse_background_returns_rgb(value, expected):
    assert parse_background(value) == expected


@pytest.mark.parametrize("value", ["", "absent.png", "#12345678", (1, 2), (0, 0, 256), (0, 0, -1)])
def test_parse_background_rejects_invalid_value(value):
    with pytest.raises(UsageError, match="`background`"):
        parse_background(value)


def test_parse_time_recovers_exact_frame_time_from_float():
    for index in np.random.default_rng(0).integers(0, 200_000, 200).tolist():
        expected = index * Fraction(1001, 30000)
        assert parse_time(float(expected)) == expected
