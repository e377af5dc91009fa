import ctypes.util
import os
import signal
import subprocess
import sys
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from tests.commands.cli import invoke_cli
from tests.helpers import COMMAND, TONE, compute_mean_difference, make_clip, read_audio_packets, read_video, run_ffmpeg
from tests.media.transcoding import SAMPLE_RATE, decode_audio, read_frames, transcode
from vidsal_cli.core.errors import UsageError, VidsalError
from vidsal_cli.media.av_log import capture_log
from vidsal_cli.media.containers import CONTAINERS, EncoderConfig, select_encoding
from vidsal_cli.media.probe import probe_video

COMBINATIONS = [(suffix, codec) for suffix, each in CONTAINERS.items() for codec in each.video_codecs["color"]]
HIGH_DEPTH_OUTPUTS = [
    ("mp4", "hevc"),
    ("mp4", "av1"),
    ("mov", "prores"),
    ("mkv", "ffv1"),
    ("webm", "vp9"),
    ("mp4", "vp9"),
]
MASTERING_DISPLAY = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"


def has_nvenc():
    """A driver is not enough: some GPUs have no encoder."""
    if "h264_nvenc" not in av.codecs_available:
        return False
    context = av.CodecContext.create("h264_nvenc", "w")
    context.width, context.height, context.pix_fmt, context.time_base = 256, 256, "yuv420p", Fraction(1, 24)
    with capture_log(), suppress(av.FFmpegError):
        context.open()
    return context.is_open


def make_ramp(path, tags="color_trc=bt709"):
    """Two frames in which the 10-bit luma rises by one in each of 256 columns."""
    source = f"nullsrc=s=256x64:r=24,format=yuv420p10,geq=400+X:512:512,trim=end_frame=2,setparams={tags}"
    return run_ffmpeg("-f", "lavfi", "-i", source, "-c:v", "ffv1", path)


def read_luma_row(path):
    with av.open(path) as container:
        frame = next(container.decode(video=0))
        assert frame.format.components[0].bits == 10
        return np.frombuffer(frame.planes[0], np.uint16)[:256].astype(int)


def test_default_output_is_playable_in_browsers(video):
    invoke_cli("run", video)
    actual, content = read_video("clip_saliency.mp4"), Path("clip_saliency.mp4").read_bytes()
    assert (actual.codec, actual.pixel_format, actual.audio_codecs) == ("h264", "yuv420p", ["aac"])
    assert content.index(b"moov") < content.index(b"mdat")


@pytest.mark.parametrize(("suffix", "codec"), COMBINATIONS)
def test_writer_encodes_every_listed_combination_silently(video, suffix, codec, capfd):
    if codec == "h264_nvenc" and not has_nvenc():
        pytest.skip("needs NVENC")
    transcode(video, f"out{suffix}", codec=codec)
    expected, actual = read_video(video), read_video(f"out{suffix}")
    assert (actual.codec, len(actual.audio_codecs)) == (codec.removesuffix("_nvenc"), 1)
    assert compute_mean_difference(actual.frames, expected.frames) < 8
    assert capfd.readouterr().err == ""


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="needs a machine without an NVIDIA driver")
@pytest.mark.parametrize("is_built", [True, False])
def test_unavailable_nvenc_names_the_cause_and_writes_nothing(video, monkeypatch, is_built):
    if not is_built:
        monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"h264_nvenc"})
    expected = "Cannot load" if "h264_nvenc" in av.codecs_available else "not in this platform's build"
    with pytest.raises(VidsalError, match=expected):
        transcode(video, "out.mp4", codec="h264_nvenc")
    assert not Path("out.mp4").exists()


@pytest.mark.parametrize(
    ("name", "config", "expected"),
    [
        ("a.webm", EncoderConfig(codec="h264"), "use vp9, av1"),
        ("a.mp4", EncoderConfig(codec="prores"), "cannot store `codec` prores"),
        ("a.mov", EncoderConfig("alpha", "hevc"), "with alpha: use prores"),
        ("a.mp4", EncoderConfig("alpha"), "cannot store alpha"),
        ("a.mp4", EncoderConfig(codec="theora"), "must be one of"),
        ("a.mp4", EncoderConfig(codec="h264", keep_hdr=True), "requires 10 bits"),
        ("a.webm", EncoderConfig("alpha", keep_hdr=True), "requires 10 bits"),
        ("a.mkv", EncoderConfig("matte", keep_hdr=True), "does not apply"),
        ("a.mp4", EncoderConfig(size=(101, 100)), "even width"),
        ("a.mkv", EncoderConfig(size=(10000, 10000)), "10000x10000"),
    ],
)
def test_select_encoding_rejects_invalid_combination(name, config, expected):
    with pytest.raises(UsageError, match=expected):
        select_encoding(Path(name), config)


@pytest.mark.parametrize(("suffix", "codec"), HIGH_DEPTH_OUTPUTS)
def test_writer_keeps_10_bit_sdr(suffix, codec):
    transcode(make_ramp("in.mkv"), f"out.{suffix}", codec=codec, crf=1)
    actual = read_luma_row(f"out.{suffix}")
    assert len(np.unique(actual)) > 200
    assert np.abs(actual - read_luma_row("in.mkv")).max() <= 2


@pytest.mark.parametrize(("output", "codec"), [("out.mp4", None), ("out.webm", None), ("out.mkv", "h264")])
def test_writer_reduces_10_bit_sdr_by_default(output, codec):
    transcode(make_ramp("in.mkv"), output, codec=codec)
    assert read_video(output).pixel_format == "yuv420p"


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", None), *HIGH_DEPTH_OUTPUTS[1:]])
@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_keep_hdr_keeps_samples_tags_and_static_metadata(suffix, codec, transfer):
    ramp = make_ramp("ramp.mkv", f"color_trc={transfer}:color_primaries=bt2020:colorspace=bt2020nc:range=tv")
    metadata = ("-mastering_display", MASTERING_DISPLAY, "-content_light", "900,300")
    tags = ("-metadata:s:v", "timecode=01:00:00:00", "-metadata:s:a", "title=Boom microphone")
    run_ffmpeg(*metadata, "-i", ramp, *TONE, "-c:v", "copy", *tags, "in.mkv")
    output = f"out.{suffix}"
    transcode("in.mkv", output, codec=codec, crf=1, keep_hdr=True)
    assert np.abs(read_luma_row(output) - read_luma_row("in.mkv")).max() <= 2
    assert read_video(output).tags == read_video("in.mkv").tags
    expected, actual = probe_video(Path("in.mkv")), probe_video(Path(output))
    assert actual.hdr_metadata.content_light_level == (900, 300)
    assert actual.hdr_metadata.mastering_display == pytest.approx(expected.hdr_metadata.mastering_display, abs=1e-4)
    assert actual.timecode == "01:00:00:00"
    assert b"Boom microphone" in Path(output).read_bytes()


@pytest.mark.parametrize(("size", "even_size"), [((161, 121), (160, 120)), ((33, 2), (32, 2)), ((1, 1), (2, 2))])
def test_writer_changes_odd_size_only_for_codec_that_requires_it(size, even_size):
    make_clip("in.mkv", "-c:v", "ffv1", frames=2, size="{}x{}".format(*size))
    transcode("in.mkv", "out.mp4")
    transcode("in.mkv", "out.webm")
    assert read_frames("in.mkv")[0].pixels.size == size
    assert (read_video("out.mp4").size, read_video("out.webm").size) == (even_size, size)


@pytest.mark.parametrize("codec", ["hevc", "av1"])
def test_writer_rejects_size_below_encoder_minimum(codec):
    with pytest.raises(UsageError, match="at least 16 pixels, not 8x8"):
        transcode(make_clip("in.mkv", size="8x8"), "out.mkv", codec=codec)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="SVT-AV1 changes the policy only for root")
def test_av1_writer_leaves_no_real_time_priority():
    transcode(make_clip("in.mkv"), "out.mp4", codec="av1")
    assert os.sched_getscheduler(0) != os.SCHED_FIFO


def test_writer_keeps_av1_timestamps_above_240_fps():
    transcode(run_ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x64:r=500:d=0.01", "in.mp4"), "out.mp4", codec="av1")
    assert read_video("out.mp4").times == pytest.approx(np.arange(5) / 500)


def test_writer_keeps_timestamps_and_keyframe_flags_in_10_bit_vp9():
    make_clip("in.mp4", "-pix_fmt", "yuv420p10", "-bf", 0, filters="setpts=N*N/24/TB")
    transcode("in.mp4", "out.mp4", codec="vp9")
    assert read_video("out.mp4").times.tolist() == read_video("in.mp4").times.tolist()
    with av.open("out.mp4") as container:
        assert [entry.is_keyframe for entry in container.streams.video[0].index_entries] == [True] + [False] * 5


def test_writer_letterboxes_to_requested_size(video):
    transcode(video, "out.mkv", codec="ffv1", size=(160, 240))
    actual = read_video("out.mkv").frames[0]
    assert compute_mean_difference(actual[60:180], read_video(video).frames[0]) < 1
    assert not actual[:56].any()
    assert not actual[184:].any()


@pytest.mark.parametrize(("name", "options"), [("in.mkv", ()), ("in.ts", ("-c:v", "libx264")), ("in.nut", ())])
def test_standard_input_to_standard_output_keeps_frames_and_audio(name, options):
    make_clip(name, "-c:a", "aac", *options, frames=12, inputs=TONE)
    process = subprocess.run([*COMMAND, "run", "-", "-o", "-"], input=Path(name).read_bytes(), capture_output=True)
    assert process.returncode == 0, process.stderr
    Path("out.mkv").write_bytes(process.stdout)
    assert np.diff(read_video("out.mkv").times) == pytest.approx([1 / 24] * 11, abs=1e-3)
    assert len(decode_audio("out.mkv")) / SAMPLE_RATE == pytest.approx(2, abs=0.08)
    if name == "in.mkv":
        assert read_audio_packets("out.mkv") == read_audio_packets(name)


def test_sigint_while_probing_standard_input_exits_130():
    with subprocess.Popen(
        [*COMMAND, "run", "-", "-o", "out.mp4"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        # More than a pipe holds, so the write returns only once the probe is reading; less than the probe needs.
        process.stdin.write(bytes(500_000))
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130
        assert len(process.stderr.read().splitlines()) == 1


def test_standard_input_with_time_range_trims_audio(monkeypatch):
    with Path(make_clip("in.mkv", "-c:a", "flac", "-ar", SAMPLE_RATE, frames=48, inputs=TONE)).open() as file:
        monkeypatch.setattr("sys.stdin", file)
        transcode("-", "out.mkv", start=1.25, end=1.5)
    assert len(decode_audio("out.mkv")) == SAMPLE_RATE // 4
