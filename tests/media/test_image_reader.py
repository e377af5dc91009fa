from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error
from tests.helpers import (
    list_file_names,
    read_image_array,
    read_png_directory,
    read_small_frames,
    read_video,
    run_ffmpeg,
    write_frames,
)
from tests.media.transcoding import read_frames, transcode
from vidsal_cli.media.directories import list_images_by_stem, parse_sequence_names
from vidsal_cli.media.sources import open_reader


def test_list_images_by_stem_sorts_naturally_and_skips_other_files():
    for name in ("f10.PNG", "F2.jpg", "f1.webp", "f11.Tif", ".DS_Store", "._f3.jpg", "Thumbs.db", "notes.txt"):
        Path(name).touch()
    assert list(list_images_by_stem(Path())) == ["f1", "F2", "f10", "f11"]


def test_transparent_pixels_are_not_salient():
    frame = np.dstack([read_small_frames(1)[0], np.full((120, 160), 255, np.uint8)])
    frame[:, 80:, 3] = 0
    invoke_cli("frames", write_frames(Path("dir"), [frame]), "--save-maps")
    (actual,) = read_png_directory("dir_maps")
    assert actual[:, 80:].max() == 0
    assert actual[:, :80].max() > 200


def test_mixed_sizes_keep_map_sizes_and_letterbox_video():
    directory = write_frames(Path("dir"), [*read_small_frames(2), *read_small_frames(1, (91, 121))], "shot {}.jpg")
    invoke_cli("frames", "dir/", "--save-maps")
    assert list_file_names(".") == ["dir", "dir_maps"]
    assert [read_image_array(f"dir_maps/shot {index}.png").shape for index in range(3)] == [
        (120, 160),
        (120, 160),
        (121, 91),
    ]
    invoke_cli("frames", directory, "--fps", "30000/1001")
    actual = read_video("dir_saliency.mp4")
    assert actual.size == (160, 120)
    assert [*actual.times, actual.end] == pytest.approx(np.arange(4) * 1001 / 30000)
    assert actual.frames[2][:, :30].max() < 20


def test_duplicate_stem_error_names_both_files():
    write_frames(write_frames(Path("dir"), read_small_frames(1), "a.png"), read_small_frames(1), "a.jpg")
    line = invoke_cli_expecting_error("frames", "dir")
    assert "a.png" in line
    assert "a.jpg" in line


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize(("kept_fraction", "expected"), [(0, ["0.png", "2.png"]), (0.5, ["0.png", "1.png", "2.png"])])
def test_truncated_frame_is_named_and_decodable_frames_are_written(suffix, kept_fraction, expected):
    path = write_frames(Path("dir"), read_small_frames(3), "{}." + suffix) / f"1.{suffix}"
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    assert path.name in invoke_cli_expecting_error("frames", "dir", "--save-maps", "--quiet", status=3)
    assert list_file_names("dir_maps") == expected


def test_corrupt_jpeg_exits_3():
    path = write_frames(Path(), read_small_frames(1), "a.jpg") / "a.jpg"
    content = path.read_bytes()
    path.write_bytes(content[:2000] + content[2600:])
    assert "a.jpg" in invoke_cli_expecting_error("run", path, "-o", "out.png", "--quiet", status=3)
    assert read_image_array("out.png").shape == (120, 160, 3)


def test_reader_returns_each_tiff_page():
    expected = read_small_frames(4)
    first, *rest = map(Image.fromarray, expected)
    first.save("a.tif", save_all=True, append_images=rest)
    frames = read_frames("a.tif")
    assert [frame.name for frame in frames] == [f"a_{index:06d}" for index in range(4)]
    np.testing.assert_array_equal([frame.pixels.rgb for frame in frames], expected)


def test_reader_reports_truncated_multi_page_tiff():
    first, *rest = map(Image.fromarray, read_small_frames(4))
    first.save("a.tif", save_all=True, append_images=rest)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[: 160 * 120 * 3 * 5 // 2])
    reader = open_reader(Path("a.tif"))
    assert len(list(reader.frames())) == 2
    assert "a.tif page 3" in reader.decode_error


def test_dpx_sequence_keeps_10_bits_in_ffv1():
    Path("dir").mkdir()
    ramp = "nullsrc=s=256x64,format=gbrp10le,geq=r=400+X:g=400+X:b=400+X"
    run_ffmpeg("-f", "lavfi", "-i", ramp, "-frames:v", 2, "dir/%d.dpx")
    transcode("dir", "out.mkv", codec="ffv1")
    with av.open("out.mkv") as container:
        frames = list(container.decode(video=0))
    assert len(frames) == 2
    assert len(np.unique(np.frombuffer(frames[0].planes[0], np.uint16)[:256])) > 200


def test_sequence_subdirectories_are_mirrored_in_output():
    for name in ("bear", "camel", "dog"):
        write_frames(Path("set", name), read_small_frames(2))
    write_frames(Path("set"), read_small_frames(1), "unrelated.jpg")
    invoke_cli("frames", "set", "--save-maps")
    assert {name: list_file_names(f"set_maps/{name}") for name in list_file_names("set_maps")} == {
        name: ["000.png", "001.png"] for name in ("bear", "camel", "dog")
    }
    invoke_cli("frames", "set", "--sequences", "dog,bear", "-o", "videos.webm")
    assert list_file_names("videos") == ["bear.webm", "dog.webm"]
    assert "'cat'" in invoke_cli_expecting_error("frames", "set", "--sequences", "cat", status=2)


@pytest.mark.parametrize(
    "content",
    [
        b"bear\ndog-2.b\n",
        b"\xef\xbb\xbfbear \r\n\r\ndog-2.b",
        b"*bear\n*dog-2.b\n",
        b"/JPEGImages/480p/bear/00000.jpg /Annotations/480p/bear/00000.png \n"
        b"/JPEGImages/480p/bear/00001.jpg /Annotations/480p/bear/00001.png \n"
        b"/JPEGImages/480p/dog-2.b/00000.jpg /Annotations/480p/dog-2.b/00000.png \n",
    ],
)
def test_parse_sequence_names_deduplicates_split_file(content):
    Path("val.txt").write_bytes(content)
    assert parse_sequence_names(["val.txt"]) == ["bear", "dog-2.b"]


def test_output_inside_input_directory_is_not_read_as_input():
    write_frames(Path("dir"), read_small_frames(1))
    for _ in range(2):
        invoke_cli("frames", "dir", "--save-maps", "-o", "dir/maps")
    assert list_file_names("dir/maps") == ["000.png"]
