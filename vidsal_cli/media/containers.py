"""The output containers, their video codecs, and the validation of a requested combination."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.limits import MAX_FRAME_PIXELS
from vidsal_cli.media.formats import STANDARD_STREAM

Content = Literal["color", "matte", "alpha"]


@dataclass(frozen=True)
class EncoderConfig:
    content: Content = "color"
    codec: str | None = None
    """A key of `CODECS`, or None for the container's default."""
    crf: int | None = None
    keep_hdr: bool = False
    size: tuple[int, int] | None = None
    """Output (width, height) in pixels, or None for the size of the first rendered frame."""


@dataclass(frozen=True)
class VideoCodec:
    encoder: str
    pixel_formats: Mapping[Content, tuple[str, str | None]]
    """The pixel format for 8-bit frames, and that for 10-bit frames (None if they are reduced to 8 bits)."""
    options: Mapping[str, str] = field(default_factory=dict)
    default_crf: int | None = None
    """None for a codec with a fixed quality."""
    requires_even_size: bool = False
    min_length: int = 1
    """Of the width and the height, in pixels."""
    crf_option: str = "crf"
    min_crf: int = 0
    """Some encoders read 0 as unset."""


_YUV420: Mapping[Content, tuple[str, str | None]] = {"color": ("yuv420p", "yuv420p10le"), "matte": ("yuv420p", None)}
_YUV420_8_BIT: Mapping[Content, tuple[str, str | None]] = {**_YUV420, "color": ("yuv420p", None)}

CODECS = {
    "h264": VideoCodec("libx264", _YUV420_8_BIT, {"preset": "veryfast"}, 23, True),
    "h264_nvenc": VideoCodec("h264_nvenc", _YUV420_8_BIT, {"rc": "vbr"}, 23, True, crf_option="cq", min_crf=1),
    "hevc": VideoCodec("libx265", _YUV420, {"preset": "veryfast"}, 25, True, 16),
    "av1": VideoCodec("libsvtav1", _YUV420, {"preset": "10"}, 32, True, 16, min_crf=1),
    "prores": VideoCodec(
        "prores_ks",
        {"color": ("yuv422p10le",) * 2, "matte": ("yuv444p10le", None), "alpha": ("yuva444p10le",) * 2},
        # A constant quantizer of 3, in units of FF_QP2LAMBDA (118), skips the encoder's slow rate control.
        {"flags": "+qscale", "global_quality": str(3 * 118)},
    ),
    "ffv1": VideoCodec("ffv1", {**_YUV420, "matte": ("gray", None), "alpha": ("yuva444p", "yuva444p10le")}, {"g": "1"}),
    "vp9": VideoCodec(
        "libvpx-vp9",
        {**_YUV420, "alpha": ("yuva420p", None)},
        {"b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"},
        32,
    ),
}


@dataclass(frozen=True)
class Container:
    muxer: str
    video_codecs: Mapping[Content, tuple[str, ...]]
    """Keys of `CODECS`. The default is the first, or with `keep_hdr` the first that supports 10 bits."""
    audio_codecs: frozenset[str]
    """The codecs that may be copied."""
    audio_encoder: str
    subtitle_codecs: tuple[str, ...]
    """The codecs that may be copied. Other text subtitles are converted to the first."""


_COMMON_AUDIO = frozenset({"aac", "mp3", "ac3", "eac3", "alac"})
_PCM = frozenset(
    {"pcm_u8", "pcm_f32le", "pcm_f64le", *(f"pcm_s{bits}{order}" for bits in (16, 24, 32) for order in ("le", "be"))}
)
_WEB_AUDIO = frozenset({"opus", "vorbis"})
_H264_AND_HEVC = ("h264", "h264_nvenc", "hevc")
_MP4_VIDEO = (*_H264_AND_HEVC, "av1", "vp9")

CONTAINERS = {
    ".mp4": Container(
        "mp4", {"color": _MP4_VIDEO, "matte": _MP4_VIDEO}, _COMMON_AUDIO | {"opus", "flac"}, "aac", ("mov_text",)
    ),
    ".mov": Container(
        "mov",
        {"color": (*_H264_AND_HEVC, "prores"), "matte": ("prores", *_H264_AND_HEVC), "alpha": ("prores",)},
        _COMMON_AUDIO | _PCM | {"pcm_f32be", "pcm_f64be"},
        "aac",
        ("mov_text",),
    ),
    ".mkv": Container(
        "matroska",
        {"color": tuple(CODECS), "matte": ("ffv1", "prores", *_MP4_VIDEO), "alpha": ("ffv1", "prores", "vp9")},
        _COMMON_AUDIO | _PCM | _WEB_AUDIO | {"flac", "mp2", "dts", "truehd"},
        "aac",
        ("ass", "subrip", "webvtt", "hdmv_pgs_subtitle", "dvd_subtitle", "dvb_subtitle"),
    ),
    ".webm": Container(
        "webm",
        {"color": ("vp9", "av1"), "matte": ("vp9", "av1"), "alpha": ("vp9",)},
        _WEB_AUDIO,
        "libopus",
        ("webvtt",),
    ),
}


@dataclass(frozen=True)
class Encoding:
    """A valid combination of container and video codec."""

    container: Container
    codec_name: str
    crf: int | None
    """None for a codec with a fixed quality."""
    pixel_format: str
    high_depth_pixel_format: str | None
    """For a source of more than 8 bits; None if such a source is reduced to `pixel_format`."""

    @property
    def codec(self) -> VideoCodec:
        return CODECS[self.codec_name]


def select_encoding(path: Path, config: EncoderConfig) -> Encoding:
    """Return the encoding for the suffix of `path` (Matroska for `-`), or raise `UsageError`. It opens no file."""
    suffix = ".mkv" if path == STANDARD_STREAM else path.suffix.lower()
    container, content = CONTAINERS[suffix], config.content
    if config.codec is not None and config.codec not in CODECS:
        raise UsageError(f"`codec` must be one of {', '.join(CODECS)}, not {config.codec!r}")
    if not (names := container.video_codecs.get(content)):
        raise UsageError(f"{suffix} cannot store alpha: use .mov (ProRes 4444), .webm (VP9) or a PNG directory")
    if config.codec is not None and config.codec not in names:
        qualifier = " with alpha" if content == "alpha" else ""
        raise UsageError(f"{suffix} cannot store `codec` {config.codec}{qualifier}: use {', '.join(names)}")
    names = (config.codec,) if config.codec else names
    if config.keep_hdr and content == "matte":
        raise UsageError("`keep_hdr` does not apply to a map or mask, which has no color")
    name = next((name for name in names if not config.keep_hdr or CODECS[name].pixel_formats[content][1]), None)
    if name is None:
        alternatives = "prores in .mov, or ffv1 in .mkv" if content == "alpha" else "hevc, av1, prores, ffv1 or vp9"
        raise UsageError(f"`keep_hdr` requires 10 bits, but {names[0]} is written in 8 here: use {alternatives}")
    codec = CODECS[name]
    if config.size is not None:
        _validate_size(config.size, name)
    pixel_format, high_depth_pixel_format = codec.pixel_formats[content]
    # Browsers play 8-bit 4:2:0, so the default encoding of a color video never has more bits.
    keeps_depth = config.codec or config.keep_hdr or content == "alpha"
    crf = codec.default_crf if config.crf is None or codec.default_crf is None else config.crf
    return Encoding(container, name, crf, pixel_format, high_depth_pixel_format if keeps_depth else None)


def _validate_size(size: tuple[int, int], codec_name: str) -> None:
    width, height = size
    if min(size) < 1 or width * height > MAX_FRAME_PIXELS:
        raise UsageError(f"`size` must have 1 to {MAX_FRAME_PIXELS:,} pixels, not {width}x{height}")
    if CODECS[codec_name].requires_even_size and (width % 2 or height % 2):
        raise UsageError(f"`size` must have an even width and height for {codec_name}, not {width}x{height}")
