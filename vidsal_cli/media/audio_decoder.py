"""Decoding an audio stream, and recording what decides whether its packets can be copied."""

import struct
from collections.abc import Iterator
from fractions import Fraction

import av
from av.audio.stream import AudioStream

from vidsal_cli.media.av_log import capture_log, describe_error, find_data_loss
from vidsal_cli.media.demuxer import SEEK_MARGIN_SECONDS, Packet, get_codec_name, get_packet_time, to_fraction
from vidsal_cli.structures.time_range import TimeRange

# Priming samples of the common AAC, AC-3, MP3 and Opus encoders. Any other hidden start is an edit.
_ENCODER_DELAYS = frozenset({0, 256, 312, 1024, 1105, 2048, 2112})
_CODECS_WITH_CHECKSUMS = ("flac", "ac3", "eac3")
_MAX_JITTER_SECONDS = Fraction(1, 10)
_MAX_EDIT_ERROR_SECONDS = Fraction(1, 500)
_MAX_GAP_SECONDS = 3600


class AudioDecoder:
    """Its attributes describe the packets decoded so far. Times are in seconds on the container's clock."""

    def __init__(self, stream: AudioStream, time_range: TimeRange, has_edit_list: bool) -> None:
        """`has_edit_list` says that the format, MP4 or MOV, can hide samples that it stores."""
        self.stream, self._time_range, self._has_edit_list = stream, time_range, has_edit_list
        self.stream_index, self.codec_name = stream.index, get_codec_name(stream)
        self.formats: dict[tuple[str, int], None] = {}
        """Each (channel layout, sample rate), in order of appearance."""
        self.interval: tuple[Fraction, Fraction] | None = None
        """The start and end of the decoded audio within `time_range`."""
        self.priming_sample_count = 0
        self.is_copyable = True
        """False if the packets hold audio outside `time_range` or the edit list, or have irregular timestamps."""
        self.first_error: tuple[Fraction, str] | None = None
        self._next_time: Fraction | None = None
        self._last_dts: int | None = None
        self._packet_count = 0
        self._follows_edit = False
        # The demuxer omits the samples after an edit from its index, but returns all of the last packet.
        self._edit_end: Fraction | None = None
        if has_edit_list and stream.duration and len(stream.index_entries) < stream.frames:
            self._edit_end = ((stream.start_time or 0) + stream.duration) * to_fraction(stream.time_base)
            self.is_copyable = False
        if self.codec_name in _CODECS_WITH_CHECKSUMS:
            stream.cctx.options = {"err_detect": "crccheck"}

    @property
    def end_seconds(self) -> Fraction | None:
        """Where the audio must be cut."""
        return min((end for end in (self._time_range.end_seconds, self._edit_end) if end is not None), default=None)

    def decode_packet(self, packet: Packet) -> Iterator[tuple[av.AudioFrame, Fraction]]:
        """Yield each frame with its start time, which follows the previous frame exactly unless there is a gap."""
        packet_time = get_packet_time(packet)
        self._inspect_packet(packet)
        if packet_time is not None and (
            self._time_range.is_past_end(packet_time)
            or packet_time < self._time_range.start_seconds - SEEK_MARGIN_SECONDS
        ):
            self.is_copyable = False
            return
        frames, message = [], "incomplete packet" if packet.is_corrupt else None
        with capture_log() as log:
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError as error:
                message = describe_error(error, log)
        if message := find_data_loss(log) or message:
            self._record_error(packet_time, message)
        for frame in frames:
            if frame.samples and frame.sample_rate and (time := self._get_frame_time(frame)) is not None:
                self._record_frame(frame, time, is_corrupt=bool(message))
                yield frame, time

    def _inspect_packet(self, packet: Packet) -> None:
        skip_count = 0
        if packet.has_sidedata("skip_samples"):
            (skip_count,) = struct.unpack_from("<I", packet.get_sidedata("skip_samples"))
        if not self._packet_count:
            self.priming_sample_count = skip_count
        if self._has_edit_list:
            is_priming = self._next_time is None and self.priming_sample_count in _ENCODER_DELAYS - {0}
            if (skip_count or packet.is_discard) and not is_priming:
                self.is_copyable, self._follows_edit = False, True
        # TrueHD packets are shorter than Matroska's millisecond, so they may share a timestamp.
        min_step = 0 if self.codec_name == "truehd" else 1
        if packet.dts is None or (self._last_dts is not None and packet.dts < self._last_dts + min_step):
            self.is_copyable = False
        self._last_dts, self._packet_count = packet.dts, self._packet_count + 1

    def _record_error(self, time: Fraction | None, message: str) -> None:
        self.is_copyable, self._follows_edit = False, True
        time = (self._next_time or self._time_range.start_seconds) if time is None else time
        # A capture or a seek may start within a frame.
        if self._packet_count > 1 and time >= self._time_range.start_seconds:
            self.first_error = self.first_error or (time, message)

    def _get_frame_time(self, frame: av.AudioFrame) -> Fraction | None:
        expected = self._next_time
        if frame.pts is None:
            return self._time_range.start_seconds if expected is None else expected
        time = frame.pts * to_fraction(self.stream.time_base)
        tolerance = _MAX_EDIT_ERROR_SECONDS if self._follows_edit else _MAX_JITTER_SECONDS
        self._follows_edit = False
        if expected is None:
            return time
        if abs(time - expected) <= tolerance:
            return expected
        if abs(time - expected) > _MAX_GAP_SECONDS:
            self._record_error(expected, "invalid timestamp")
            return None
        self.is_copyable = False
        return time

    def _record_frame(self, frame: av.AudioFrame, time: Fraction, is_corrupt: bool) -> None:
        self._next_time = end = time + Fraction(frame.samples, frame.sample_rate)
        interval = TimeRange(self._time_range.start_seconds, self.end_seconds).clip_interval(time, end)
        if not interval or interval[0] - time > _MAX_EDIT_ERROR_SECONDS or interval[1] < end:
            self.is_copyable = False
        if interval:
            if not (is_corrupt and self.formats):
                self.formats[frame.layout.name, frame.sample_rate] = None
            start, end = self.interval or interval
            self.interval = start, max(end, interval[1])
