import re
import struct
from pathlib import Path

import av
import numpy as np
import pytest

from tests.commands.cli import invoke_cli_expecting_error
from tests.helpers import TONE, find_audio_onset, make_clip, read_audio_packets, read_video, run_ffmpeg
from tests.media.transcoding import SAMPLE_RATE, decode_audio, make_audio_input, transcode
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.audio_track import AudioTrack

SINE = "0.5*sin(2800*t)"


def make_long_clip(path, seconds, *options, inputs):
    return run_ffmpeg("-f", "lavfi", "-i", f"testsrc2=s=64x48:r=5:d={seconds}", *inputs, *options, path)


@pytest.mark.parametrize(
    ("suffix", "expected"), [("mp4", ["aac", "aac"]), ("mov", ["aac", "pcm_s16le"]), ("webm", ["opus", "opus"])]
)
def test_writer_keeps_every_audio_stream(suffix, expected):
    streams = ("-map", 0, "-map", 1, "-map", 1, "-c:a:0", "aac", "-c:a:1", "pcm_s16le")
    transcode(make_clip("in.mov", *streams, "-metadata:s:a:1", "language=eng", inputs=TONE), f"out.{suffix}")
    assert read_video(f"out.{suffix}").audio_codecs == expected
    with av.open(f"out.{suffix}") as container:
        assert container.streams.audio[1].language == "eng"


@pytest.mark.parametrize(
    ("source", "codec", "output"),
    [
        ("in.mov", "aac", "out.mp4"),
        ("in.mp4", "aac", "out.mkv"),
        ("in.mkv", "aac", "out.mp4"),
        ("in.mp4", "libmp3lame", "out.mp4"),
        ("in.mkv", "ac3", "out.mov"),
        ("in.mkv", "flac", "out.mp4"),
        ("in.mkv", "truehd", "out.mkv"),
        ("in.webm", "libopus", "out.webm"),
        ("in.webm", "libvorbis", "out.mkv"),
    ],
)
def test_writer_copies_compatible_audio_packets(source, codec, output):
    transcode(make_clip(source, "-c:a", codec, "-strict", -2, inputs=TONE), output)
    assert read_audio_packets(output) == read_audio_packets(source)
    assert read_video(output).times[0] == 0


@pytest.mark.parametrize("tag", ["pt-BR", "eng,fre"])
def test_writer_keeps_audio_with_any_language_tag(tag):
    make_clip("in.mkv", "-c:a", "aac", "-metadata:s", f"language={tag}", inputs=TONE)
    assert transcode("in.mkv", "out.mkv").notices == []
    (notice,) = transcode("in.mkv", "out.mp4").notices
    assert tag in notice
    assert read_audio_packets("out.mp4") == read_audio_packets("in.mkv")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.ts", ("-c:a", "aac")),
        ("in.mkv", ()),
        ("in.mp4", ()),
        ("in.flv", ("-c:a", "aac")),
        ("in.mpg", ("-r", 25, "-vf", "fps=25,scale=160:128,noise=alls=90:allf=t", "-q:v", 2)),
    ],
)
def test_writer_keeps_audio_that_starts_late(name, options):
    make_long_clip(name, 14, *options, inputs=("-itsoffset", 11, *make_audio_input(SINE, 2)))
    transcode(name, "out.mp4")
    assert find_audio_onset("out.mp4") - read_video("out.mp4").times[0] == pytest.approx(11, abs=0.05)


@pytest.mark.parametrize("codec", ["aac", "ac3"])
def test_writer_encodes_layout_change_with_most_channels(codec):
    options = ("-c:a", codec, "-mpegts_flags", "initial_discontinuity", "-output_ts_offset")
    parts = [
        make_long_clip(
            f"{index}.ts", 1, "-c:v", "libx264", *options, index + 1, inputs=make_audio_input(SINE, 1, layout)
        )
        for index, layout in enumerate(["stereo", "5.1"])
    ]
    Path("in.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    transcode("in.ts", "out.mp4")
    samples = decode_audio("out.mp4", 6)
    assert len(samples) / SAMPLE_RATE == pytest.approx(2, abs=0.15)
    assert samples[10000:40000].std(0)[[0, 4]] == pytest.approx([0.35, 0], abs=0.02)
    expected = decode_audio("1.ts", 6)[12000:42000].std(0)[[0, 4]]
    assert samples[60000:90000].std(0)[[0, 4]] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("layout", ["2.1", "5.1(side)", "7.1", "5.1.2", "5.1.4", "7.1.4", "hexadecagonal"])
@pytest.mark.parametrize("output", ["out.mp4", "out.webm", "out.mov"])
def test_writer_keeps_every_channel(layout, output):
    count = av.AudioLayout(layout).nb_channels
    frequencies = 40 + 4 * np.arange(count)
    tones = "|".join(f"0.2*sin(2*PI*{frequency}*t)" for frequency in frequencies)
    transcode(make_clip("in.mov", "-c:a", "pcm_s16le", inputs=make_audio_input(tones, 1, layout)), output)
    with av.open(output) as container:
        samples = decode_audio(output, container.streams.audio[0].cctx.channels)
    amplitudes = np.abs(np.fft.rfft(samples[:SAMPLE_RATE], axis=0))[frequencies] / (SAMPLE_RATE / 2)
    assert amplitudes.max(1) == pytest.approx([0.2] * count, abs=0.04)
    assert len(set(amplitudes.argmax(1))) == count


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [("in.flv", "libmp3lame", 11025), ("in.mov", "pcm_s16le", 192000), ("in.mov", "pcm_u8", 5512)],
)
@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
def test_writer_encodes_unsupported_sample_rate(name, codec, rate, output):
    transcode(make_clip(name, "-c:a", codec, "-ar", rate, inputs=make_audio_input(SINE)), output)
    assert (np.abs(decode_audio(output)) > 0.1).sum() / SAMPLE_RATE == pytest.approx(0.87, abs=0.03)


@pytest.mark.parametrize(("source", "codec"), [("mp4", "aac"), ("mov", "pcm_s24le"), ("mp4", "libopus")])
@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.mkv"])
def test_audio_hidden_by_edit_list_is_not_stored(source, codec, output):
    whole = make_long_clip(f"whole.{source}", 2, "-c:a", codec, inputs=make_audio_input(f"{SINE}*lt(t,0.97)", 2))
    cut = run_ffmpeg("-ss", 1, "-i", whole, "-c", "copy", f"cut.{source}")
    assert np.abs(decode_audio(cut)).max() > 0.4
    transcode(cut, output)
    samples = decode_audio(output)
    assert np.abs(samples).max() < 0.02
    assert len(samples) / SAMPLE_RATE == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(("name", "codec"), [("in.mp4", "aac"), ("in.mov", "pcm_s16le")])
@pytest.mark.parametrize("edits", [[(0, 1)], [(0, 1), (2, 1)], [(2, 1), (0, 1)]])
def test_audio_after_or_between_edits_is_not_stored(name, codec, edits):
    """Each edit is a start and a duration in seconds."""
    options = ("-c:a", codec, "-bf", 0, "-g", 5, "-movie_timescale", 1000, "-video_track_timescale", SAMPLE_RATE)
    content = Path(
        make_long_clip(name, 3, *options, inputs=make_audio_input(f"{SINE}*between(t,1.03,1.9)", 3))
    ).read_bytes()
    entries = b"".join(struct.pack(">3I", 1000 * duration, SAMPLE_RATE * start, 1 << 16) for start, duration in edits)
    edit_box = struct.pack(">I4sI4s2I", 24 + len(entries), b"edts", 16 + len(entries), b"elst", 0, len(edits)) + entries
    # The moov box is last, so growing it and its two trak boxes moves no sample.
    start = content.rindex(b"moov") - 4
    header, growth = content[start:], len(edit_box) - 36
    header = re.sub(rb"(?s)\0\0\0\x24edts.{28}", lambda _: edit_box, header)
    header = re.sub(rb"(?s)(.{4})trak", lambda match: (int.from_bytes(match[1]) + growth).to_bytes(4) + b"trak", header)
    Path(name).write_bytes(content[:start] + len(header).to_bytes(4) + header[4:])
    transcode(name, "out.mkv")
    samples = decode_audio("out.mkv")
    assert np.abs(samples).max() < 0.02
    assert len(samples) / SAMPLE_RATE == pytest.approx(len(edits), abs=0.06)
    assert len(read_video("out.mkv").frames) == 5 * len(edits)


@pytest.mark.parametrize(("source", "codec"), [("in.mp4", "aac"), ("in.mkv", "flac"), ("in.mov", "pcm_s16le")])
@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.webm"])
def test_audio_outside_time_range_is_not_stored(source, codec, output):
    margin = 0.02 if codec == "aac" else 0
    tone = make_audio_input(f"{SINE}*not(between(t,{2.2 - margin - 1e-6},{2.6 + margin}))", 4)
    transcode(make_long_clip(source, 4, "-c:a", codec, "-g", 5, inputs=tone), output, start=2.2, end=2.6)
    samples = decode_audio(output)
    assert len(samples) / SAMPLE_RATE == pytest.approx(0.4, abs=0.05)
    assert np.abs(samples[48:-48]).max() < 0.02


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("codec", ["pcm_s24le", "alac"])
def test_trimmed_lossless_audio_is_sample_exact(seed, codec):
    rng = np.random.default_rng(seed)
    start, end = int(rng.integers(0, 10)) / 5, int(rng.integers(2100, 2900)) / 1000
    make_long_clip("in.mov", 3, "-c:a", codec, inputs=make_audio_input("random(0)-0.5", 3))
    transcode("in.mov", "out.mov", start=start, end=end)
    expected = decode_audio("in.mov")[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    np.testing.assert_array_equal(decode_audio("out.mov"), expected)


def test_writer_fills_audio_gap_with_silence():
    gap = ("-af", "aselect='not(between(t,0.5,1.5))'", "-c:a", "pcm_s16le")
    transcode(make_long_clip("in.mkv", 2, *gap, inputs=make_audio_input(f"{SINE}*gt(t,1.7)", 2)), "out.mov")
    assert find_audio_onset("out.mov") == pytest.approx(1.7, abs=0.003)


@pytest.mark.parametrize("codec", ["flac", "aac", "ac3"])
def test_corrupt_audio_exits_3_and_keeps_duration(codec):
    make_long_clip("whole.mkv", 2, "-c:a", codec, inputs=make_audio_input("random(0)-0.5", 2))
    run_ffmpeg("-i", "whole.mkv", "-c", "copy", "-bsf:a", "noise=amount='if(eq(n,10),20,0)'", "in.mkv")
    assert "audio stream 1" in invoke_cli_expecting_error("run", "in.mkv", "-o", "out.mp4", "--quiet", status=3)
    assert len(decode_audio("out.mp4")) / SAMPLE_RATE == pytest.approx(2, abs=0.06)


@pytest.mark.parametrize(("kept_seconds", "expected"), [(-1, "0 of 1 audio streams"), (1, "instead of 2.0")])
def test_finish_rejects_output_that_lacks_planned_audio(monkeypatch, kept_seconds, expected):
    convert_packet = AudioTrack.convert_packet

    def drop_late_packets(track, packet):
        return convert_packet(track, packet) if packet.pts * packet.time_base < kept_seconds else ()

    monkeypatch.setattr(AudioTrack, "convert_packet", drop_late_packets)
    with pytest.raises(VidsalError, match=expected):
        transcode(make_clip("in.mp4", inputs=TONE), "out.mp4")
