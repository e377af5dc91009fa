"""Decoded frames match what a player shows."""

from pathlib import Path

import av
import numpy as np
import pytest

from tests.commands.cli import invoke_cli
from tests.helpers import (
    SAMPLE,
    compute_mean_difference,
    make_clip,
    read_png_directory,
    read_small_frames,
    read_video,
    run_ffmpeg,
)
from tests.media.transcoding import read_frames, transcode
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.matte_reader import count_matte_frames, read_matte_video
from vidsal_cli.media.sources import open_reader

BT709, BT470BG, SMPTE170M, LIMITED_RANGE = 1, 5, 6, 1


def read_first_image(path):
    return read_frames(path)[0].display_pixels.array


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("flip", [False, True])
def test_reader_applies_display_matrix(rotation, flip):
    options = ("-display_rotation", rotation, *["-display_hflip"] * flip)
    run_ffmpeg(*options, "-i", make_clip("stored.mp4", "-crf", 5, frames=1), "-c", "copy", "in.mp4")
    expected = np.rot90(read_small_frames(1)[0], rotation // 90)[:, :: -1 if flip else 1]
    assert compute_mean_difference(read_first_image("in.mp4"), expected) < 5
    transcode("in.mp4", "out.mp4")
    with av.open("out.mp4") as container:
        frame = next(container.decode(video=0))
        assert ((frame.height, frame.width), frame.rotation) == (expected.shape[:2], 0)


def test_reader_stretches_non_square_pixels():
    actual = read_first_image(make_clip("in.mp4", "-crf", 5, size="80x120", filters="setsar=2"))
    assert compute_mean_difference(actual, read_small_frames(1)[0]) < 10


def test_reader_applies_container_cropping():
    content = Path(make_clip("stored.mkv", "-c:v", "ffv1", "-write_crc32", 0, "-aspect", 2, frames=1)).read_bytes()
    # Turn Matroska's DisplayWidth and DisplayHeight, here 2 and 1, into a PixelCropLeft and PixelCropTop.
    display_size = b"\x54\xb0\x81\x02\x54\xba\x81\x01"
    Path("in.mkv").write_bytes(content.replace(display_size, b"\x54\xcc\x81\x28\x54\xbb\x81\x14"))
    expected = read_small_frames(1)[0][20:, 40:]
    assert compute_mean_difference(read_first_image("in.mkv"), expected) < 5


@pytest.mark.parametrize("rotation", [0, 90])
def test_reader_deinterlaces_flagged_frames(rotation):
    moving_bar = "color=black:s=160x120:r=50:d=0.24,geq=lum='if(lt(abs(X-20-N*10),15),235,16)':cb=128:cr=128"
    run_ffmpeg(
        "-f", "lavfi", "-i", f"{moving_bar},interlace=lowpass=0", "-flags", "+ildct+ilme", "-crf", 5, "stored.mp4"
    )
    frames = read_frames(run_ffmpeg("-display_rotation", rotation, "-i", "stored.mp4", "-c", "copy", "in.mp4"))
    assert [frame.time_seconds * 25 for frame in frames] == list(range(6))
    interlaced, actual = read_video("stored.mp4").frames[2], np.rot90(frames[2].pixels.rgb, -rotation // 90)
    assert compute_mean_difference(interlaced[::2], interlaced[1::2]) > 20
    assert compute_mean_difference(actual[::2], actual[1::2]) < 2


@pytest.mark.parametrize(
    ("conversion", "expected_matrix"),
    [
        ("out_color_matrix=bt709,format=yuv420p", BT709),
        ("out_color_matrix=bt470bg,format=yuv420p", BT470BG),
        ("out_color_matrix=bt709:out_range=pc,format=yuv420p", BT709),
        ("out_color_matrix=bt470bg:out_range=pc,format=yuv422p", BT470BG),
        ("out_color_matrix=bt709,format=yuv422p10", BT709),
        ("out_color_matrix=smpte240m,format=yuv420p", BT709),
        ("out_color_matrix=smpte170m,format=yuv420p,setparams=colorspace=unknown", SMPTE170M),
        ("out_range=pc,format=bgr0", BT709),
    ],
)
def test_transcoding_keeps_colors_for_matrix_and_range(conversion, expected_matrix):
    expected = np.array([220, 100, 30])
    run_ffmpeg(
        "-f", "lavfi", "-i", f"color=0xdc641e:s=64x48:d=0.04,format=rgb24,scale={conversion}", "-c:v", "ffv1", "in.mkv"
    )
    assert read_first_image("in.mkv")[20, 20].astype(int) == pytest.approx(expected, abs=2)
    transcode("in.mkv", "out.mp4", crf=1)
    actual = read_video("out.mp4")
    assert actual.tags[:2] == (expected_matrix, LIMITED_RANGE)
    assert actual.frames[0][20, 20].astype(int) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize(
    ("transfer", "size"), [("smpte2084", (160, 120)), ("arib-std-b67", (160, 120)), ("smpte2084", (161, 121))]
)
def test_reader_tone_maps_hdr(transfer, size):
    to_hdr = f"format=yuv444p10,zscale=t={transfer}:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10"
    make_clip("in.mkv", "-c:v", "ffv1", frames=2, filters=f"{to_hdr},scale={size[0]}:{size[1]},setsar=1")
    expected = read_small_frames(1, size)[0]
    assert compute_mean_difference(read_video("in.mkv").frames[0], expected) > 17
    assert compute_mean_difference(read_first_image("in.mkv"), expected) < 10
    transcode("in.mkv", "out.mp4")
    assert read_video("out.mp4").tags == (BT709, LIMITED_RANGE, BT709, BT709)


def test_display_p3_video_keeps_tags_and_becomes_srgb_in_images():
    tags = "setparams=color_primaries=smpte432:color_trc=iec61966-2-1"
    source = f"color=0xd4372e:s=64x48:d=0.04,format=rgb24,scale=out_color_matrix=bt709,format=yuv420p,{tags}"
    run_ffmpeg("-f", "lavfi", "-i", source, "-crf", 0, "in.mp4")
    assert read_first_image("in.mp4")[20, 20].astype(int) == pytest.approx(np.array([231, 29, 32]), abs=3)
    transcode("in.mp4", "out.mp4")
    assert read_video("out.mp4").tags == read_video("in.mp4").tags


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.webm", ("-c:v", "libvpx-vp9", "-pix_fmt", "yuva420p")),
        ("in.mov", ("-c:v", "qtrle")),
        ("in.mov", ("-c:v", "prores_ks", "-pix_fmt", "yuva444p10")),
        ("in.png", ("-f", "apng")),
    ],
)
def test_transparent_pixels_are_not_salient(name, options):
    make_clip(name, *options, filters="format=yuva444p,geq=lum='p(X,Y)':a='255*lt(X,80)'")
    invoke_cli("run", name, "--save-maps")
    maps = np.array(read_png_directory("in_maps"))
    assert len(maps) == 6
    assert maps[..., 84:].max() <= 2
    assert maps[..., :80].mean() > 50


@pytest.mark.parametrize(
    "options",
    [("-c", "copy", "-disposition:0", "attached_pic", "in.mp4"), ("-c:v:0", "libx264", "-c:v:1", "copy", "in.mkv")],
)
def test_reader_skips_cover_art_and_still_streams(options):
    run_ffmpeg("-i", SAMPLE, "-frames:v", 1, "cover.png")
    frames = read_frames(run_ffmpeg("-i", "cover.png", "-i", make_clip("video.mp4"), "-map", 0, "-map", 1, *options))
    assert (len(frames), frames[0].pixels.size) == (6, (160, 120))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mp4", ("-movflags", "faststart")),
        ("in.mkv", ()),
        ("in.avi", ()),
        ("in.flv", ()),
        ("in.ts", ()),
        ("in.ogv", ()),
        ("in.y4m", ()),
        ("in.gif", ()),
        ("in.ivf", ()),
        ("in.nut", ()),
        ("in.wmv", ()),
        ("in.apng", ()),
    ],
)
def test_reader_reports_truncation_and_returns_decodable_frames(name, options):
    content = Path(make_clip(name, "-g", 1, *options, frames=24)).read_bytes()
    assert len(read_frames(name)) == 24
    for fraction in np.random.default_rng(0).uniform(0.4, 0.9, 4):
        Path(name).write_bytes(content[: int(len(content) * fraction)])
        reader = open_reader(Path(name))
        assert 3 < len(list(reader.frames())) < 24
        assert "missing or corrupt" in reader.decode_error


def test_reader_returns_reordered_frames_before_truncation():
    content = Path(make_clip("in.mp4", "-movflags", "faststart", frames=24)).read_bytes()
    Path("in.mp4").write_bytes(content[:-5])
    reader = open_reader(Path("in.mp4"))
    assert len(list(reader.frames())) == 23
    assert reader.decode_error


@pytest.mark.parametrize(("name", "tolerance"), [("matte.mkv", 0), ("matte.mov", 1), ("matte.mp4", 1)])
def test_read_matte_video_returns_full_range_maps(name, tolerance):
    invoke_cli("run", make_clip("in.mp4"), "--render", "map", "-o", name, "--save-maps", "--crf", 1)
    actual, expected = np.array(list(read_matte_video(Path(name))), int), read_png_directory("matte_maps")
    assert compute_mean_difference(actual, expected) <= tolerance
    assert (actual.min(), actual.max()) == (0, 255)
    assert count_matte_frames(Path(name)) == 6


def test_read_matte_video_rejects_truncated_file():
    content = Path(make_clip("matte.mkv", "-c:v", "ffv1")).read_bytes()
    Path("matte.mkv").write_bytes(content[: len(content) // 2])
    with pytest.raises(VidsalError, match=r"matte\.mkv"):
        list(read_matte_video(Path("matte.mkv")))
