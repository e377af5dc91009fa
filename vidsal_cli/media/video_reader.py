"""Frames from a video file or from standard input, each with its own timestamp."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, cast

import av
import cv2
from av.video.stream import VideoStream

from vidsal_cli.core.arrays import Array
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.streams import get_worker_count, parallel_map, serial_map
from vidsal_cli.media.av_frames import FrameConverter
from vidsal_cli.media.av_log import describe_error
from vidsal_cli.media.demuxer import SEEK_MARGIN_SECONDS, Demuxer, Packet, get_packet_time
from vidsal_cli.media.formats import STANDARD_STREAM
from vidsal_cli.media.probe import VideoInfo, probe_video
from vidsal_cli.media.reader import FrameReader
from vidsal_cli.media.standard_input import StandardInput
from vidsal_cli.media.truncation import is_truncated
from vidsal_cli.media.video_decoder import VideoDecoder, deinterlace_frames
from vidsal_cli.structures.color import BT709, SRGB
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.pixels import UINT8, UINT16, Pixels
from vidsal_cli.structures.time_range import TimeRange

_MAX_INTERLEAVE_SECONDS = 2


class DecodedFrame(NamedTuple):
    frame_index: int
    time_seconds: Fraction
    duration_seconds: Fraction
    planes: list[Array]


class VideoReader(FrameReader):
    def __init__(self, path: Path, time_range: TimeRange = TimeRange(), numbered: bool = True) -> None:
        """Only decoding counts frames exactly, so a `numbered` reader never seeks. A `path` of `-` is read once."""
        self._standard_input = StandardInput() if path == STANDARD_STREAM else None
        self.pipe_demuxer: Demuxer | None = None
        """The only demuxer of standard input. It stays open, as a writer uses its streams."""
        if self._standard_input:
            info, self.pipe_demuxer = _open_standard_input(self._standard_input)
        else:
            info = probe_video(path)
        self.info = info
        self.path, self.time_range, self._numbered = path, time_range, numbered
        self.files = [] if self._standard_input else [path]
        self.frame_rate, self.time_base = info.frame_rate, info.time_base
        ends = [float(end) for end in (info.duration_seconds, time_range.end_seconds) if end]
        duration = min(ends) - time_range.start_seconds if ends else None
        self.expected_frame_count = None if duration is None else max(round(duration * info.frame_rate), 1)
        self.pipe_packets: deque[Packet] | None = None
        """Set to a deque before reading to receive the audio and subtitle packets of standard input."""

    @property
    def _requires_gamut_mapping(self) -> bool:
        return self.info.tags.is_hdr or self.info.tags.primaries == "bt2020"

    def frames(self) -> Generator[Frame]:
        info = self.info
        is_high_depth = info.tags.is_hdr or (
            info.is_high_depth and (self.keeps_high_depth or self._requires_gamut_mapping)
        )
        decoded = self.decode_planes("yuv" + "a" * info.has_alpha + "420p" + "10le" * is_high_depth)
        if self._requires_gamut_mapping or info.icc_profile:
            return parallel_map(self._create_frame, decoded, get_worker_count())
        return serial_map(self._create_frame, decoded)

    def interrupt(self) -> None:
        if self._standard_input:
            self._standard_input.interrupt()

    def decode_planes(self, pixel_format: str) -> Generator[DecodedFrame]:
        """Yield the frames in `time_range` in a planar `pixel_format`, and set `decode_error`."""
        info, converter = self.info, FrameConverter()
        demuxer = self.pipe_demuxer or Demuxer(self.path)
        decoder = VideoDecoder(cast(VideoStream, demuxer.container.streams[info.stream_index]))
        if not self._numbered:
            demuxer.seek(info.origin_seconds + self.time_range.start_seconds, info.stream_index)
        packets, intact_seconds, end_seconds = self._read_video_packets(demuxer), Fraction(0), Fraction(0)
        try:
            with closing(decoder.decode_packets(packets)) as frames:
                for index, (frame, time, duration) in enumerate(self._add_timing(deinterlace_frames(frames))):
                    if self.time_range.is_past_end(time):
                        break
                    if not decoder.first_error and not demuxer.first_error:
                        intact_seconds = time
                    end_seconds = time + duration
                    if time >= self.time_range.start_seconds:
                        yield DecodedFrame(index, time, duration, converter.extract_planes(frame, info, pixel_format))
            if self.pipe_packets is not None:
                self._read_remaining_audio(packets)
        except av.FFmpegError as error:
            raise VidsalError(f"{self.path}: cannot convert its frames: {describe_error(error)}") from error
        finally:
            if cause := demuxer.first_error or decoder.first_error:
                self.decode_error = self._describe_loss(cause, intact_seconds, end_seconds)
            packets.close()
            if not self.pipe_demuxer:
                demuxer.close()

    def _read_video_packets(self, demuxer: Demuxer) -> Generator[Packet]:
        streams, last_packet_end = demuxer.container.streams, 0
        others = (*streams.audio, *streams.subtitles) if self.pipe_packets is not None else ()
        start = self.info.origin_seconds + self.time_range.start_seconds - SEEK_MARGIN_SECONDS
        for packet in demuxer.read_packets({self.info.stream_index, *(stream.index for stream in others)}):
            if packet.stream_index == self.info.stream_index:
                last_packet_end = (packet.pos or 0) + packet.size
                # An incomplete MP4 sample fails to decode, and PyAV then drops the frames held for reordering.
                if packet.is_corrupt and demuxer.format_name == "mov":
                    demuxer.first_error = demuxer.first_error or "incomplete packet"
                else:
                    yield packet
            elif self.pipe_packets is not None:
                time = get_packet_time(packet)
                if time is None or time >= start or streams[packet.stream_index].type == "subtitle":
                    self.pipe_packets.append(packet)
        if self.files and is_truncated(self.path, demuxer.format_name, last_packet_end):
            demuxer.first_error = demuxer.first_error or "the file is truncated"

    def _read_remaining_audio(self, packets: Iterator[Packet]) -> None:
        """Audio for the end of `time_range` may be stored after the last frame in it."""
        for packet in packets:
            time = (get_packet_time(packet) or 0) - self.info.origin_seconds
            if packet.pts is None or self.time_range.is_past_end(time - _MAX_INTERLEAVE_SECONDS):
                return

    def _add_timing(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, Fraction, Fraction]]:
        """Yield each frame with its time and duration in seconds. Times increase strictly, as encoders require."""
        min_time = next_time = Fraction(0)
        for frame in frames:
            time = next_time if frame.pts is None else frame.pts * self.time_base - self.info.origin_seconds
            time = max(time, min_time)
            duration = frame.duration * self.time_base if frame.duration > 0 else 1 / self.frame_rate
            min_time, next_time = time + self.time_base, time + duration
            yield frame, time, duration

    def _create_frame(self, decoded: DecodedFrame) -> Frame:
        index, time, duration, planes = decoded
        pixels = source = Pixels(tuple(planes[:3]), self.info.tags)
        alpha = (_reduce_to_8_bits(planes[3]) if source.dtype == UINT16 else planes[3]) if planes[3:] else None
        is_kept = source.dtype == UINT16 and (self.keeps_hdr if source.tags.is_hdr else self.keeps_high_depth)
        if self._requires_gamut_mapping:
            pixels = source.convert(BT709, UINT8, to_yuv=True)
        elif source.dtype == UINT16:
            pixels = Pixels(tuple(map(_reduce_to_8_bits, source.planes)), source.tags)
        if self.info.icc_profile and (converted := _apply_icc_profile(pixels, self.info.icc_profile)):
            pixels, is_kept = converted, False
        alpha = alpha if alpha is not None and alpha.min() < 255 else None
        return Frame(
            index, f"{index:06d}", time, duration, pixels, alpha, high_depth_pixels=source if is_kept else None
        )

    def _describe_loss(self, cause: str, intact_seconds: Fraction, end_seconds: Fraction) -> str:
        duration = self.info.duration_seconds
        ends_early = duration and not self.time_range.end_seconds and end_seconds + 1 / self.frame_rate < duration
        ending = f"; the video ends at {float(end_seconds):.2f} s of {duration:.2f} s" if ends_early else ""
        return f"frames after {float(intact_seconds):.2f} s may be missing or corrupt ({cause}){ending}"


def _open_standard_input(source: StandardInput) -> tuple[VideoInfo, Demuxer]:
    """Probe on another thread, as PyAV would swallow the exception that a signal raises in its read callback."""

    def probe_and_reopen() -> tuple[VideoInfo, Demuxer]:
        info = probe_video(source)
        source.rewind()
        return info, Demuxer(source)

    with ThreadPoolExecutor(1) as executor:
        try:
            return executor.submit(probe_and_reopen).result()
        except BaseException:
            source.interrupt()
            raise


def _reduce_to_8_bits(plane: Array) -> Array:
    return cv2.convertScaleAbs(plane, alpha=1 / 4)


def _apply_icc_profile(pixels: Pixels, profile: bytes) -> Pixels | None:
    from PIL import Image

    from vidsal_cli.media.icc import convert_to_srgb

    rgb = convert_to_srgb(Image.fromarray(pixels.rgb), profile)
    return None if rgb is None else Pixels((rgb,), SRGB)
