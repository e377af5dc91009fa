"""One output frame for each decoded frame, at the same time, with synchronized audio."""

from pathlib import Path

import av
import numpy as np
import pytest

from tests.commands.cli import invoke_cli
from tests.helpers import compute_mean_difference, find_audio_onset, list_file_names, make_clip, read_video, run_ffmpeg
from tests.media.transcoding import make_audio_input, transcode

BEEP_AT_HALF_SECOND = make_audio_input("0.8*sin(2800*t)*between(t,0.5,0.6)")


def assert_same_timing(source, output, tolerance=1e-6):
    expected, actual = read_video(source), read_video(output)
    assert actual.times - actual.times[0] == pytest.approx(expected.times - expected.times[0], abs=tolerance)
    return expected, actual


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm"])
def test_writer_keeps_ntsc_timestamps(suffix):
    options = ("-video_track_timescale", 30000, "-enc_time_base", "1/30000")
    transcode(make_clip("in.mp4", *options, filters="settb=1/30000,setpts=N*1001"), f"out.{suffix}")
    assert_same_timing("in.mp4", f"out.{suffix}", 1e-6 if suffix in ("mp4", "mov") else 1e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("suffix", "codec"), [("mp4", None), ("mkv", None), ("mp4", "hevc"), ("mp4", "av1")])
def test_writer_keeps_variable_rate_timestamps_and_last_duration(seed, suffix, codec):
    rng = np.random.default_rng(seed)
    durations = rng.choice([8, 33, 40, 100, 700, 3000], size=rng.integers(2, 12))
    starts = np.cumsum(durations) - durations
    times = "+".join(f"eq(N\\,{index})*{start}" for index, start in enumerate(starts))
    last_duration = f"setts=duration='if(eq(PTS,{starts[-1]}),{durations[-1]},DURATION)'"
    options = ("-bf", 0, "-enc_time_base", "1/1000", "-video_track_timescale", 1000, "-bsf:v", last_duration)
    make_clip("in.mp4", *options, frames=len(durations), filters=f"settb=1/1000,setpts={times}")
    transcode("in.mp4", f"out.{suffix}", codec=codec)
    expected, actual = assert_same_timing("in.mp4", f"out.{suffix}")
    assert expected.end == pytest.approx(durations.sum() / 1000)
    assert actual.end == pytest.approx(expected.end)
    with av.open(f"out.{suffix}") as container:
        assert container.duration / av.time_base == pytest.approx(expected.end, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "options", "filters"),
    [
        ("late.mp4", ("-output_ts_offset", 10), "null"),
        ("video_after_audio.mkv", ("-c:a", "flac"), "setpts=PTS+0.25/TB"),
        ("video_after_audio.ts", ("-c:v", "libx264", "-c:a", "aac"), "setpts=PTS+0.25/TB"),
        ("program.mpg", ("-ar", 48000), "setpts=PTS+0.25/TB"),
        ("opus.webm", (), "null"),
    ],
)
@pytest.mark.parametrize("output", ["out.mp4", "out.webm", "out.mkv"])
def test_writer_keeps_audio_synchronized(name, options, filters, output):
    transcode(make_clip(name, *options, frames=12, filters=filters, inputs=BEEP_AT_HALF_SECOND), output)
    expected, actual = assert_same_timing(name, output, 1e-3)
    expected_delay = find_audio_onset(name) - expected.times[0]
    assert find_audio_onset(output) - actual.times[0] == pytest.approx(expected_delay, abs=0.003)


def test_reader_omits_frames_hidden_by_edit_list():
    whole = make_clip("whole.mp4", frames=16, inputs=BEEP_AT_HALF_SECOND)
    transcode(run_ffmpeg("-ss", 0.25, "-i", whole, "-c", "copy", "cut.mp4"), "out.mp4")
    _, actual = assert_same_timing("cut.mp4", "out.mp4")
    assert len(actual.frames) == 10
    assert find_audio_onset("out.mp4") - actual.times[0] == pytest.approx(0.25, abs=0.005)


@pytest.mark.parametrize("name", ["in.mp4", "in.ts"])
def test_time_range_keeps_frame_indices_and_audio_offset(name):
    make_clip(name, "-c:v", "libx264", "-c:a", "aac", frames=24, inputs=BEEP_AT_HALF_SECOND)
    source_times = read_video(name).times
    with av.open(name) as container:
        times = source_times - container.start_time / av.time_base
    indices = np.flatnonzero((times >= 0.3) & (times < 0.7))
    invoke_cli("run", name, "-o", "out.mp4", "--save-maps", "--start", "0:00.3", "--end", "0.7")
    assert list_file_names("out_maps") == [f"{index:06d}.png" for index in indices]
    actual = read_video("out.mp4")
    assert (len(actual.frames), actual.times[0]) == (len(indices), pytest.approx(0, abs=1e-3))
    assert find_audio_onset("out.mp4") == pytest.approx(find_audio_onset(name) - source_times[indices[0]], abs=0.005)
    with av.open("out.mp4") as container:
        assert container.duration / av.time_base == pytest.approx(len(indices) / 24, abs=0.05)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])
def test_seeking_returns_same_frames_as_decoding_from_start(name):
    make_clip(name, "-g", 12, "-output_ts_offset", 5, frames=72)
    transcode(name, "out.mp4", start=2.3, end=2.5, crf=0)
    assert compute_mean_difference(read_video("out.mp4").frames, read_video(name).frames[56:60]) == 0


@pytest.mark.parametrize(
    ("name", "options"), [("live.webm", ("-live", 1)), ("bare.h264", ()), ("old.avi", ()), ("a.gif", ())]
)
def test_reader_returns_all_frames_without_duration_in_header(name, options):
    transcode(make_clip(name, *options), "out.mp4")
    times = read_video("out.mp4").times
    assert times == pytest.approx(np.arange(6) / 24, abs=0.011)


def test_reader_scales_to_first_size_when_size_changes():
    parts = [make_clip(f"{size}.h264", size=size) for size in ("160x120", "80x60", "160x120")]
    Path("in.h264").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    transcode("in.h264", "out.mp4")
    actual = read_video("out.mp4")
    assert (len(actual.frames), actual.size) == (18, (160, 120))


@pytest.mark.parametrize("second_offset", [0, 500])
def test_reader_removes_timestamp_jump_in_spliced_transport_stream(second_offset):
    options = ("-c:v", "libx264", "-c:a", "aac", "-mpegts_flags", "initial_discontinuity", "-output_ts_offset")
    parts = [
        make_clip(f"{index}.ts", *options, offset, frames=24, inputs=inputs)
        for index, (offset, inputs) in enumerate([(0, make_audio_input("0")), (second_offset, BEEP_AT_HALF_SECOND)])
    ]
    Path("in.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    transcode("in.ts", "out.mp4")
    times = read_video("out.mp4").times
    assert np.diff(times) == pytest.approx([1 / 24] * 47, abs=0.06)
    assert find_audio_onset("out.mp4") - times[24] == pytest.approx(0.5, abs=0.06)
