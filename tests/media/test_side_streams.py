from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from tests.helpers import TONE, make_clip, run_ffmpeg
from tests.media.transcoding import capture_ffmpeg, transcode
from vidsal_cli.media.demuxer import get_tags
from vidsal_cli.media.timecode import offset_timecode

CUES = [
    ("00:00:00,000", "00:00:00,200", "trimmed"),
    ("00:00:00,300", "00:00:00,700", "Größe"),
    ("00:00:00,800", "00:00:02,000", "last"),
]
NTSC_RATE = Fraction(30000, 1001)


def format_srt(cues):
    return "".join(f"{index}\n{start} --> {end}\n{text}\n\n" for index, (start, end, text) in enumerate(cues, 1))


def make_subtitled_clip(name, codec):
    Path("in.srt").write_text(format_srt(CUES), encoding="utf-8")
    return make_clip(name, "-c:s", codec, frames=24, inputs=("-i", "in.srt"))


@pytest.mark.parametrize(("name", "codec"), [("in.mov", "mov_text"), ("in.mkv", "srt"), ("in.mkv", "ass")])
@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
def test_writer_clips_subtitles_to_time_range(name, codec, output):
    assert transcode(make_subtitled_clip(name, codec), output, start=0.5, end=0.9).notices == []
    expected = [("00:00:00,000", "00:00:00,200", "Größe"), ("00:00:00,300", "00:00:00,400", "last")]
    assert capture_ffmpeg("-i", output, "-c:s", "text", "-f", "srt").decode() == format_srt(expected)
    assert b"trimmed" not in Path(output).read_bytes()


def test_writer_keeps_fonts_in_matroska_and_names_them_elsewhere():
    Path("font.ttf").write_bytes(b"glyph data")
    make_clip("in.mkv", "-attach", "font.ttf", "-metadata:s:t", "mimetype=font/ttf")
    assert transcode("in.mkv", "out.mkv").notices == []
    assert b"glyph data" in Path("out.mkv").read_bytes()
    assert "font.ttf" in transcode("in.mkv", "out.mp4").notices[0]


@pytest.mark.parametrize("source", ["in.mkv", "in.mp4"])
@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
def test_writer_keeps_titles_and_clips_chapters(source, output):
    chapters = [(0, 250, "Cut"), (250, 750, "A=1"), (750, 1000, "End")]
    sections = (
        f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={start}\nEND={end}\ntitle={title}\n" for start, end, title in chapters
    )
    Path("chapters.txt").write_text(";FFMETADATA1\n" + "".join(sections))
    make_clip(source, "-t", 1, "-metadata:s:a", "title=Mic 1", frames=24, inputs=(*TONE, "-i", "chapters.txt"))
    transcode(source, output, start=0.5)
    with av.open(output) as container:
        actual = [(each["start"] * each["time_base"], each["metadata"]["title"]) for each in container.chapters()]
        assert actual == [(0, "A=1"), (0.25, "End")]
        assert "Mic 1" in get_tags(container.streams.audio[0]).values()


@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.mkv"])
@pytest.mark.parametrize(("start", "expected"), [(0, "01:00:59:20"), (0.25, "01:01:00:02")])
def test_writer_offsets_timecode_by_start(output, start, expected):
    transcode(make_clip("in.mov", "-timecode", "01:00:59:20", frames=12), output, start=start)
    with av.open(output) as container:
        assert get_tags(container.streams.video[0])["timecode"] == expected


@pytest.mark.parametrize(
    ("timecode", "frame_count", "frame_rate", "expected"),
    [
        ("00:00:59;29", 1, NTSC_RATE, "00:01:00;02"),
        ("00:09:59;29", 1, NTSC_RATE, "00:10:00;00"),
        ("00:00:00;00", 107892, NTSC_RATE, "01:00:00;00"),
        ("00:00:59;59", 1, 2 * NTSC_RATE, "00:01:00;04"),
        ("00:00:59:29", 1, NTSC_RATE, "00:01:00:00"),
        ("23:59:59:24", 1, Fraction(25), "00:00:00:00"),
        ("noon", 1, Fraction(25), None),
    ],
)
def test_offset_timecode_matches_smpte_counting(timecode, frame_count, frame_rate, expected):
    assert offset_timecode(timecode, frame_count, frame_rate) == expected


@pytest.mark.parametrize("start", ["10:00:00;00", "00:58:13:07"])
def test_offset_timecode_is_additive(start):
    for first, second in np.random.default_rng(0).integers(0, 200_000, (200, 2)).tolist():
        actual = offset_timecode(offset_timecode(start, first, NTSC_RATE), second, NTSC_RATE)
        assert actual == offset_timecode(start, first + second, NTSC_RATE)


@pytest.mark.parametrize("output", ["out.mov", "out.mkv"])
def test_writer_omits_location_and_device_tags(video, output):
    tags = (
        "-metadata",
        "location=+48.8584+002.2945/",
        "-metadata",
        "model=Camera9",
        "-metadata:s",
        "handler_name=Camera9",
    )
    run_ffmpeg("-i", video, "-c", "copy", *tags, "-movflags", "use_metadata_tags", "in.mov")
    assert b"48.8584" in Path("in.mov").read_bytes()
    transcode("in.mov", output)
    assert b"48.8584" not in Path(output).read_bytes()
    assert b"Camera9" not in Path(output).read_bytes()
