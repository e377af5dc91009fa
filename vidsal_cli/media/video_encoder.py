"""Encoding rendered frames, each with its own timestamp and duration."""

import os
from fractions import Fraction
from typing import cast

import av
from av.container import OutputContainer
from av.video.stream import VideoStream

from vidsal_cli.core.errors import UsageError
from vidsal_cli.media.av_frames import FrameConverter, get_color_range
from vidsal_cli.media.containers import Encoding
from vidsal_cli.media.demuxer import Packet
from vidsal_cli.media.hdr_metadata import HdrMetadata
from vidsal_cli.media.vp9_process import Vp9Process
from vidsal_cli.ops.boxes import Box
from vidsal_cli.ops.image import Size
from vidsal_cli.structures.color import MATRIX_CODES, PRIMARIES_CODES, TRANSFER_CODES, ColorMetadata
from vidsal_cli.structures.pixels import UINT8, UINT16, Pixels

CODECS_WITH_HDR_METADATA = ("hevc", "av1")
"""The other codecs can store static HDR metadata in the container only."""

_FINEST_TIME_BASE = Fraction(1, 1_000_000)
_MAX_SVT_AV1_FRAME_RATE = Fraction(240)  # nominal: each frame keeps its timestamp


class VideoEncoder:
    def __init__(
        self,
        output: OutputContainer,
        encoding: Encoding,
        *,
        size: Size,
        tags: ColorMetadata,
        is_high_depth: bool,
        hdr_metadata: HdrMetadata,
        frame_rate: Fraction,
        time_base: Fraction,
        has_variable_rate: bool,
    ) -> None:
        """Add a stream to `output`. Frames are fitted into `size` and converted to the color space `tags`."""
        if encoding.codec.encoder not in av.codecs_available:
            raise UsageError(f"`codec` {encoding.codec_name} is not in this platform's build of PyAV")
        if min(size) < encoding.codec.min_length:
            raise UsageError(
                f"`codec` {encoding.codec_name} requires a width and height of at least {encoding.codec.min_length} "
                f"pixels, not {size[0]}x{size[1]}"
            )
        if encoding.codec_name == "av1":
            frame_rate = min(frame_rate, _MAX_SVT_AV1_FRAME_RATE)
        self._size, self._tags, self._time_base = size, tags, max(time_base, _FINEST_TIME_BASE)
        self._pixel_format = (is_high_depth and encoding.high_depth_pixel_format) or encoding.pixel_format
        self._dtype = UINT16 if is_high_depth else UINT8
        self._converter = FrameConverter()
        self._durations: dict[int, int] = {}
        self._next_pts = 0
        options = _get_encoder_options(encoding, self._pixel_format, hdr_metadata, has_variable_rate)
        width, height = (length // 2 * 2 or 2 for length in size) if encoding.codec.requires_even_size else size
        self._encoded_size = width, height
        self._process = None
        if encoding.codec_name == "vp9" and is_high_depth:
            self._process = Vp9Process(output, self._encoded_size, frame_rate, tags, options)
            self.stream = self._process.stream
            self.stream.time_base = self._time_base
            return
        self.stream = cast(VideoStream, output.add_stream(encoding.codec.encoder, frame_rate, options))
        context = self.stream.cctx
        context.width, context.height = self._encoded_size
        context.pix_fmt, context.sample_aspect_ratio = self._pixel_format, Fraction(1)
        context.time_base = self.stream.time_base = self._time_base
        context.thread_type = "AUTO"
        context.colorspace, context.color_range = MATRIX_CODES[tags.matrix], get_color_range(self._pixel_format)
        context.color_primaries, context.color_trc = PRIMARIES_CODES[tags.primaries], TRANSFER_CODES[tags.transfer]
        if encoding.codec_name == "hevc" and encoding.container.muxer in ("mp4", "mov"):
            context.codec_tag = "hvc1"  # Apple's players reject the default, hev1.

    def encode_frame(self, pixels: Pixels, time_seconds: Fraction, duration_seconds: Fraction) -> list[Packet]:
        pixels, encoded_size = pixels.resize_with_padding(self._size), self._encoded_size
        if encoded_size != self._size:
            pixels = pixels.crop(Box.from_size(encoded_size)) if min(self._size) > 1 else pixels.resize(encoded_size)
        if not pixels.tags.has_same_rgb_space(self._tags):
            pixels = pixels.convert(self._tags, self._dtype, to_yuv=False)
        frame = self._converter.create_frame(pixels, self._pixel_format, self._tags)
        frame.pts = pts = max(round(time_seconds / self._time_base), self._next_pts)
        frame.duration = self._durations[pts] = max(round(duration_seconds / self._time_base), 1)
        frame.time_base, self._next_pts = self._time_base, pts + 1
        return self._encode(frame)

    def flush(self) -> list[Packet]:
        return self._encode(None)

    def close(self) -> None:
        if self._process:
            self._process.close()

    def _encode(self, frame: av.VideoFrame | None) -> list[Packet]:
        packets = (self._process or self.stream).encode(frame)
        # Not every encoder passes a frame's duration on to its packet.
        for packet in packets:
            packet.duration = self._durations.pop(cast(int, packet.pts), packet.duration)
        return packets


def _get_encoder_options(
    encoding: Encoding, pixel_format: str, hdr_metadata: HdrMetadata, has_variable_rate: bool
) -> dict[str, str]:
    options = dict(encoding.codec.options)
    if encoding.crf is not None:
        options[encoding.codec.crf_option] = str(max(encoding.crf, encoding.codec.min_crf))
    match encoding.codec_name:
        case "h264" | "h264_nvenc" | "hevc" if has_variable_rate:
            # An MP4's duration is summed in decoding order, which B-frames at a variable rate would falsify.
            options["bf"] = "0"
        case "prores":
            options["profile"] = "4444" if "444" in pixel_format else "hq"
    match encoding.codec_name:
        case "hevc":
            parameters = {"log-level": "none"} | hdr_metadata.format_options(("master-display", "max-cll"), True)
            options["x265-params"] = ":".join(f"{name}={value}" for name, value in parameters.items())
        case "av1":
            os.environ.setdefault("SVT_LOG", "0")  # SVT-AV1 bypasses FFmpeg's log, and has no other setting.
            parameters = hdr_metadata.format_options(("mastering-display", "content-light"), False)
            options["svtav1-params"] = ":".join(f"{name}={value}" for name, value in parameters.items())
    return options
