from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error
from tests.helpers import (
    compute_mean_difference,
    make_clip,
    make_saliency_frames,
    make_texture,
    read_audio_packets,
    read_image_array,
    read_png_directory,
    read_video,
    run_ffmpeg,
    write_frames,
)
from vidsal_cli.render import create_renderer
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.structures.color import BT709, ColorMetadata
from vidsal_cli.structures.pixels import UINT8, UINT16

RED, GREEN = np.array((200, 40, 40)), np.array((30, 200, 60))
DISC = cv2.circle(np.zeros((320, 320), np.uint8), (160, 160), 80, 255, -1)


def render_image(config, frame, saliency_map):
    (result,) = make_saliency_frames([saliency_map], [frame])
    return create_renderer(config).render_frame(result).array


def test_cutout_removes_background_color_from_edges_and_transparent_pixels():
    coverage = cv2.GaussianBlur(DISC, (0, 0), 1.5)[..., None] / 255
    dilated_map = np.maximum(cv2.GaussianBlur(DISC, (0, 0), 3), 2)
    rgba = render_image(RenderConfig("cutout"), (coverage * RED + (1 - coverage) * GREEN).astype(np.uint8), dilated_map)
    edge = (rgba[..., 3] > 25) & (rgba[..., 3] < 230)
    assert edge.sum() > 2000
    assert np.abs(rgba[edge, :3] - RED).mean() < 8
    assert not rgba[:50].any()


def test_blur_keeps_foreground_sharp_without_halo():
    frame = np.where(DISC[..., None], RED, GREEN) + make_texture(np.random.default_rng(0), 320, 320, 0.7) // 8 - 16
    actual = render_image(RenderConfig("blur", blur=3), frame.astype(np.uint8), DISC)
    assert np.array_equal(actual[DISC > 0], frame[DISC > 0])
    assert np.abs(actual[DISC == 0] - GREEN).max() < 8 < np.abs(frame[DISC == 0] - GREEN).max()


@pytest.mark.parametrize(
    ("name", "codec", "decoder"),
    [("out.mov", "prores", "prores"), ("out.webm", "vp9", "libvpx-vp9"), ("out.mkv", "ffv1", "ffv1")],
)
def test_cutout_video_matches_png_output(video, name, codec, decoder):
    for output in (name, "pngs"):
        invoke_cli("run", video, "--render", "cutout", "-o", output)
    run_ffmpeg("-c:v", decoder, "-i", name, "-frames:v", 1, "-pix_fmt", "rgba", "decoded.png")
    expected, decoded, output = read_png_directory("pngs")[0], read_image_array("decoded.png"), read_video(name)
    assert (expected[..., 3].min(), expected[..., 3].max()) == (0, 255)
    assert compute_mean_difference(decoded[..., 3], expected[..., 3]) < 3
    assert compute_mean_difference(decoded[expected[..., 3] == 255], expected[expected[..., 3] == 255]) < 6
    assert (output.codec, len(output.frames), len(output.audio_codecs)) == (codec, 6, 1)


def test_cutout_keeps_source_transparency_when_inverted():
    make_clip("in.mov", "-c:v", "qtrle", filters="format=yuva444p,geq=lum='p(X,Y)':a='255*lt(X,80)'", frames=2)
    invoke_cli("run", "in.mov", "--render", "cutout", "--invert", "--feather", 9, "-o", "out")
    assert not read_png_directory("out")[0][:, 82:].any()


def test_cutout_rejects_container_without_alpha(video):
    line = invoke_cli_expecting_error("run", video, "--render", "cutout", "-o", "out.mp4", status=2)
    assert all(suffix in line for suffix in (".mov", ".webm", "PNG"))
    invoke_cli("run", video, "--render", "cutout")
    assert read_video("clip_saliency.mov").codec == "prores"


@pytest.mark.parametrize(("name", "codec", "tolerance"), [("out.mkv", "ffv1", 0), ("out.mov", "prores", 1)])
def test_map_video_spans_full_range(name, codec, tolerance):
    invoke_cli("run", make_clip("in.mkv", "-c:v", "ffv1", size="161x121"), "--render", "map", "-o", name, "--save-maps")
    with av.open(name) as container:
        decoded = np.array([frame.to_ndarray(format="rgb24")[..., 1] for frame in container.decode(video=0)])
    assert (read_video(name).codec, decoded.min(), decoded.max()) == (codec, 0, 255)
    assert compute_mean_difference(decoded, read_png_directory("out_maps")) <= tolerance


def test_replace_accepts_color_image_and_looping_video(video):
    write_frames(Path(), [np.full((30, 300, 3), (0, 0, 255), np.uint8)], "wide.png")
    run_ffmpeg("-f", "lavfi", "-i", "color=s=64x64:r=12,trim=end_frame=2,geq=lum=16+219*N:cb=128:cr=128", "blink.mp4")
    black, white = (0, 0, 0), (255, 255, 255)
    expected_colors = {
        "#00b140": [(0, 177, 64)] * 6,
        "wide.png": [(0, 0, 255)] * 6,
        "blink.mp4": [black, black, white, white, black, black],
    }
    for background, expected in expected_colors.items():
        invoke_cli("run", video, "--render", "replace", "--background", background, "-o", "out")
        actual = np.array(read_png_directory("out"))
        assert np.abs(actual[:, 3, -3] - np.array(expected)).max() <= 2
        assert compute_mean_difference(actual[0, 90:, 40:100], read_video(video).frames[0][90:, 40:100]) < 6
    assert "is an input" in invoke_cli_expecting_error(
        "run", video, "--render", "replace", "--background", "blink.mp4", "-o", "blink.mp4", status=2
    )
    assert "absent.png" in invoke_cli_expecting_error(
        "run", video, "--render", "replace", "--background", "absent.png", status=2
    )


@pytest.mark.parametrize(
    ("options", "size"),
    [
        (("blur",), (160, 120)),
        (("reframe",), (68, 120)),
        (("reframe", "--aspect", "2.39:1"), (160, 66)),
        (("replace", "--background", "green"), (160, 120)),
    ],
)
def test_renderer_keeps_audio_and_timestamps(video, options, size):
    invoke_cli("run", video, "--render", *options, "-o", "out.mp4")
    output = read_video("out.mp4")
    assert (output.size, list(output.times)) == (size, list(read_video(video).times))
    assert read_audio_packets("out.mp4") == read_audio_packets(video)


def render_yuv(config, rgb, saliency_map, high_depth_tags=None):
    (result,) = make_saliency_frames([saliency_map], [rgb])
    source = result.frame.pixels
    high_depth = high_depth_tags and source.convert(high_depth_tags, UINT16, to_yuv=True)
    frame = replace(result.frame, pixels=source.convert(BT709, UINT8, to_yuv=True), high_depth_pixels=high_depth)
    (task,) = create_renderer(config).create_tasks(each for each in [replace(result, frame=frame)])
    return task.draw(), high_depth


def test_replace_removes_background_color_from_edges_in_yuv():
    coverage = cv2.GaussianBlur(DISC, (0, 0), 1.5)[..., None] / 255
    rgb = (coverage * RED + (1 - coverage) * GREEN).astype(np.uint8)
    actual, _ = render_yuv(RenderConfig("replace", tuple(RED)), rgb, cv2.GaussianBlur(DISC, (0, 0), 3))
    assert actual.is_yuv
    assert np.abs(actual.array - RED).max() < 20


@pytest.mark.parametrize("name", ["overlay", "blur", "replace", "reframe", "cutout"])
@pytest.mark.parametrize("tags", [BT709, ColorMetadata("bt2020nc", "bt2020", "arib-std-b67")])
def test_renderer_output_from_10_bit_frames_matches_8_bit_output(name, tags):
    rgb = make_texture(np.random.default_rng(0), 320, 320, 6) // 2 + 20
    config, saliency_map = RenderConfig(name, (20, 130, 60)), cv2.GaussianBlur(DISC, (0, 0), 2)
    (expected, _), (actual, source) = (render_yuv(config, rgb, saliency_map, each) for each in (None, tags))
    assert (actual.dtype, actual.tags) == (UINT16, tags)
    assert compute_mean_difference(actual.array, expected.array) < 3
    if name in ("blur", "replace"):
        np.testing.assert_array_equal(actual.planes[0][saliency_map == 255], source.planes[0][saliency_map == 255])


def test_replace_exits_3_for_truncated_background(video):
    content = Path(make_clip("background.mkv", "-g", 1)).read_bytes()
    Path("background.mkv").write_bytes(content[: len(content) // 2])
    options = ("--render", "replace", "--background", "background.mkv", "--quiet")
    assert "background.mkv" in invoke_cli_expecting_error("run", video, *options, "-o", "out.mp4", status=3)
    assert len(read_video("out.mp4").frames) == 6
