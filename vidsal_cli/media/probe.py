"""The properties of a video, from its headers and its first decoded frame."""

import struct
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice, takewhile
from pathlib import Path

import av
from av.stream import Disposition
from av.video.stream import VideoStream

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.limits import FrameTooLargeError, validate_frame_size
from vidsal_cli.media.demuxer import Demuxer, get_codec_name, get_tags, to_fraction
from vidsal_cli.media.hdr_metadata import HdrMetadata
from vidsal_cli.media.orientation import Orientation
from vidsal_cli.media.standard_input import StandardInput
from vidsal_cli.media.video_decoder import VideoDecoder
from vidsal_cli.ops.image import Size
from vidsal_cli.structures.color import MATRIX_CODES, ColorMetadata

UNSPECIFIED_COLOR_CODE = 2  # ITU-T H.273
_FALLBACK_FRAME_RATE = Fraction(25)
_MAX_PROBED_PACKETS = 2000
_MAX_RATE_DEVIATION = 0.005


@dataclass(frozen=True)
class VideoInfo:
    path: Path
    format_name: str
    stream_index: int
    crop_margins: tuple[int, ...]
    """The stored pixels that the container hides at the top, bottom, left and right."""
    scaled_size: Size
    """After cropping and stretching to square pixels, but before `orientation` is applied."""
    orientation: Orientation
    has_alpha: bool
    is_high_depth: bool
    matrix_code: int
    """The H.273 matrix of frames that carry none."""
    tags: ColorMetadata
    """The color space of the decoded planes: the source's, as far as `ColorMetadata` can express it."""
    icc_profile: bytes | None
    hdr_metadata: HdrMetadata
    has_closed_captions: bool
    time_base: Fraction
    frame_rate: Fraction
    """Nominal, in frames per second."""
    has_variable_rate: bool
    origin_seconds: Fraction
    """The container time at which the first audio or video starts. It is time zero of `Frame.time_seconds`."""
    video_start_seconds: Fraction
    """Relative to `origin_seconds`."""
    duration_seconds: float | None
    """As the header declares it."""
    timecode: str | None

    @property
    def display_size(self) -> Size:
        width, height = self.scaled_size
        return (height, width) if self.orientation.transpose else (width, height)


def probe_video(source: Path | StandardInput) -> VideoInfo:
    """Describe the main video stream of `source`, or raise `VidsalError` if none can be decoded."""
    if isinstance(source, Path) and not source.is_file():
        raise VidsalError(f"{source}: {'not a regular file' if source.exists() else 'no such file'}")
    with closing(Demuxer(source)) as demuxer:
        stream = _select_video_stream(demuxer, source)
        if stream.cctx is None:
            raise VidsalError(f"{demuxer.path}: its video codec has no decoder")
        configuration = stream.cctx.coded_side_data.get("dovi_conf", b"")
        profile, compatibility_id = configuration[2:3], configuration[7:8]
        if profile == b"\5" or (profile, compatibility_id) == (b"\x0a", b"\0"):
            raise VidsalError(
                f"{demuxer.path}: Dolby Vision profile 5 or 10.0 needs Dolby's color conversion: export HDR10 or SDR"
            )
        validate_frame_size((stream.cctx.width, stream.cctx.height), demuxer.path)
        decoder = VideoDecoder(stream, thread_count=1)
        packets = islice(demuxer.read_packets([stream.index]), _MAX_PROBED_PACKETS)
        with closing(decoder.decode_packets(packets)) as frames:
            if (frame := next(frames, None)) is None:
                if "max pixel count" in f"{decoder.first_error}{demuxer.open_log}":
                    raise FrameTooLargeError(demuxer.path)
                raise VidsalError(f"{demuxer.path}: no frame of its {get_codec_name(stream)} video can be decoded")
            info = _describe_video(demuxer, stream, frame)
    validate_frame_size(info.scaled_size, info.path)
    return info


def _select_video_stream(demuxer: Demuxer, source: Path | StandardInput) -> VideoStream:
    """Prefer a stream of several frames to a still or a thumbnail, and among those the default stream."""
    streams = [
        stream for stream in demuxer.container.streams.video if Disposition.attached_pic not in stream.disposition
    ]
    if not streams:
        raise VidsalError(f"{demuxer.path}: has no video stream")
    counts = {stream.index: 0 for stream in streams}
    if len(streams) > 1 and isinstance(source, Path):
        with closing(Demuxer(source)) as counter:
            packets = islice(counter.read_packets(counts), _MAX_PROBED_PACKETS)
            for packet in takewhile(lambda _: min(counts.values()) < 2, packets):
                counts[packet.stream_index] += 1
    return max(streams, key=lambda stream: (counts[stream.index] > 1, Disposition.default in stream.disposition))


def _describe_video(demuxer: Demuxer, stream: VideoStream, frame: av.VideoFrame) -> VideoInfo:
    container, stream_data = demuxer.container, stream.cctx.coded_side_data
    frame_data = {entry.type.name: bytes(entry) for entry in frame.side_data.values()}
    margins = struct.unpack_from("<4I", stream_data.get("frame_cropping", bytes(16)))
    if sum(margins[:2]) >= frame.height or sum(margins[2:]) >= frame.width:
        margins = (0, 0, 0, 0)
    width, height = frame.width - sum(margins[2:]), frame.height - sum(margins[:2])
    display_matrix = frame_data.get("DISPLAYMATRIX") or stream_data.get("display_matrix")
    matrix_code, tags = _get_color_space(stream, frame)
    time_base, frame_rate = to_fraction(stream.time_base), to_fraction(stream.guessed_rate) or _FALLBACK_FRAME_RATE
    video_start = (frame.best_effort_timestamp or 0) * time_base
    start_times = [
        other.start_time * to_fraction(other.time_base)
        for other in (stream, *container.streams.audio)
        if other.start_time is not None
    ]
    origin = round(min([video_start, *start_times]) / time_base) * time_base
    all_tags = (get_tags(stream), *map(get_tags, container.streams.data), container.metadata)
    return VideoInfo(
        demuxer.path,
        demuxer.format_name,
        stream.index,
        crop_margins=margins,
        scaled_size=(max(round(width * (to_fraction(stream.sample_aspect_ratio) or 1)), 1), height),
        orientation=Orientation.from_display_matrix(display_matrix) if display_matrix else Orientation(),
        has_alpha=frame.format.has_palette or any(component.is_alpha for component in frame.format.components),
        is_high_depth=frame.format.components[0].bits > 8,
        matrix_code=matrix_code,
        tags=tags,
        icc_profile=None if tags.is_hdr else frame_data.get("ICC_PROFILE") or stream_data.get("icc_profile"),
        hdr_metadata=HdrMetadata.from_side_data(
            frame_data.get("MASTERING_DISPLAY_METADATA") or stream_data.get("mastering_display_metadata"),
            frame_data.get("CONTENT_LIGHT_LEVEL") or stream_data.get("content_light_level"),
        ),
        has_closed_captions="A53_CC" in frame_data,
        time_base=time_base,
        frame_rate=frame_rate,
        has_variable_rate=_has_variable_rate(stream),
        origin_seconds=origin,
        video_start_seconds=video_start - origin,
        duration_seconds=container.duration / av.time_base if container.duration else None,
        timecode=next((value for tags in all_tags for key, value in tags.items() if key.lower() == "timecode"), None),
    )


def _get_color_space(stream: VideoStream, frame: av.VideoFrame) -> tuple[int, ColorMetadata]:
    matrix, primaries, transfer = (
        getattr(stream.cctx if getattr(frame, name) == UNSPECIFIED_COLOR_CODE else frame, name)
        for name in ("colorspace", "color_primaries", "color_trc")
    )
    tags = ColorMetadata.from_codes(matrix, primaries, transfer)
    if matrix not in MATRIX_CODES.values():
        # Players assume BT.709 for untagged HD, and BT.601 for anything smaller.
        is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
        is_bt601 = matrix == UNSPECIFIED_COLOR_CODE and not is_hd and not frame.format.is_rgb
        tags = replace(tags, matrix="bt2020nc" if tags.primaries == "bt2020" else "smpte170m" if is_bt601 else "bt709")
    return MATRIX_CODES[tags.matrix] if matrix == UNSPECIFIED_COLOR_CODE else matrix, tags


def _has_variable_rate(stream: VideoStream) -> bool:
    """Whether the mean rate differs from the rate of the finest timestamp step, which may be one field."""
    mean_rate, base_rate = to_fraction(stream.average_rate), to_fraction(stream.base_rate)
    if not mean_rate or not base_rate:
        return False
    return all(abs(mean_rate * field_count / base_rate - 1) > _MAX_RATE_DEVIATION for field_count in (1, 2))
