"""Packets from a video file or from standard input, on a continuous timeline."""

from collections.abc import Collection, Generator
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.stream import Discard, Stream

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.limits import MAX_FRAME_PIXELS
from vidsal_cli.media.av_log import capture_log, describe_error, find_data_loss
from vidsal_cli.media.formats import INPUT_RESTRICTIONS, STANDARD_STREAM, get_file_url
from vidsal_cli.media.standard_input import StandardInput

type Packet = av.Packet[Any]

_INDEXED_FORMATS = ("mov", "matroska")
SEEK_MARGIN_SECONDS = 1
_MAX_FORWARD_JUMP_SECONDS = 10
_MAX_BACKWARD_JUMP_SECONDS = Fraction(1, 10)


def to_fraction(value: av.AVRational) -> Fraction:
    """Return zero for an unset or infinite value."""
    return Fraction(value.numerator, value.denominator) if value else Fraction(0)


def get_packet_time(packet: Packet) -> Fraction | None:
    """Return the presentation time in seconds, on the container's clock."""
    timestamp = packet.dts if packet.pts is None else packet.pts
    return None if timestamp is None else timestamp * to_fraction(packet.time_base)


def shift_packet(packet: Packet, seconds: Fraction) -> None:
    offset = round(seconds / to_fraction(packet.time_base))
    packet.pts = None if packet.pts is None else packet.pts + offset
    packet.dts = None if packet.dts is None else packet.dts + offset


def get_tags(stream: Stream) -> dict[str, str]:
    """Return the metadata with lowercase keys, as Matroska's are uppercase."""
    return {key.lower(): value for key, value in stream.metadata.items()}


def get_codec_name(stream: Stream) -> str:
    return stream.cctx.codec.canonical_name if stream.cctx else "unknown codec"


class Demuxer:
    def __init__(self, source: Path | StandardInput, probe_whole_file: bool = False) -> None:
        """Open `source`, or raise `VidsalError`. Only self-contained formats are accepted.

        An MPEG program stream has no list of streams: `probe_whole_file` finds those that start late.
        """
        self.path = source if isinstance(source, Path) else STANDARD_STREAM
        options = {**INPUT_RESTRICTIONS, "max_pixels": str(MAX_FRAME_PIXELS)}
        if probe_whole_file:
            options |= {"probesize": str(2**60), "analyzeduration": str(2**60), "fflags": "nobuffer"}
        with capture_log() as self.open_log:
            try:
                file = get_file_url(source) if isinstance(source, Path) else source
                self.container = av.open(file, "r", options=options, buffer_size=1 << 16)
                if probe_whole_file:
                    self.container.seek(0, unsupported_byte_offset=True)
            except av.FFmpegError as error:
                is_denied = isinstance(error, PermissionError)
                reason = "permission denied" if is_denied else "not a video, or too corrupt to open"
                raise VidsalError(f"{self.path}: {reason}") from error
        full_name = self.container.format.name
        self.format_name = full_name.partition(",")[0]
        self.first_error = find_data_loss(entry for entry in self.open_log if entry[1] == full_name)
        """The first report of missing or corrupt data in the container."""
        self._can_seek = isinstance(source, Path) and self.format_name in _INDEXED_FORMATS

    def close(self) -> None:
        self.container.close()

    def seek(self, time_seconds: Fraction, video_index: int) -> None:
        """Skip to a keyframe at least `SEEK_MARGIN_SECONDS` before `time_seconds`, if the format has an index."""
        stream = self.container.streams[video_index]
        timestamp = int((time_seconds - SEEK_MARGIN_SECONDS) / to_fraction(stream.time_base))
        if self._can_seek and timestamp > (stream.start_time or 0):
            with capture_log():
                try:
                    self.container.seek(timestamp, stream=stream)
                except av.FFmpegError:
                    self.container.seek(stream.start_time or 0, stream=stream)

    def read_packets(self, indices: Collection[int]) -> Generator[Packet]:
        """Yield the packets of the streams with these indices. An error ends them, and sets `first_error`."""
        is_discontinuous = self.container.format.flags & av.format.Flags.ts_discont.value
        timeline = _Timeline() if is_discontinuous else None
        for stream in self.container.streams:
            # Every demuxer of one file must see the same packets to repair its timeline in the same way.
            if stream.index not in indices and not timeline:
                stream.discard = Discard.all
        packets = self.container.demux()
        while True:
            with capture_log() as log:
                try:
                    packet = next(packets, None)
                except av.FFmpegError as error:
                    packet, self.first_error = None, self.first_error or describe_error(error, log)
            self.first_error = self.first_error or find_data_loss(log)
            if packet is None:
                return
            if packet.size:
                if timeline:
                    timeline.repair_timestamps(packet)
                if packet.stream_index in indices:
                    yield packet


class _Timeline:
    """Removes the timestamp jumps of spliced MPEG streams, with one offset for all streams in each segment."""

    def __init__(self) -> None:
        self._offsets = [Fraction(0)]
        self._segments: dict[int, int] = {}
        self._last_times: dict[int, Fraction] = {}
        self._end_times: dict[int, Fraction] = {}

    def repair_timestamps(self, packet: Packet) -> None:
        index, time_base = packet.stream_index, to_fraction(packet.time_base)
        segment = self._segments.get(index, len(self._offsets) - 1)
        if packet.dts is not None and cast(Stream, packet.stream).type in ("video", "audio"):
            time = packet.dts * time_base + self._offsets[segment]
            step = time - self._last_times.get(index, time)
            if not -_MAX_BACKWARD_JUMP_SECONDS <= step <= _MAX_FORWARD_JUMP_SECONDS:
                if segment + 1 < len(self._offsets):
                    segment = len(self._offsets) - 1
                elif step < 0 or time > max(self._end_times.values()) + _MAX_FORWARD_JUMP_SECONDS:
                    self._offsets.append(self._end_times[index] - packet.dts * time_base)
                    segment += 1
            self._segments[index] = segment
            self._last_times[index] = packet.dts * time_base + self._offsets[segment]
            self._end_times[index] = self._last_times[index] + (packet.duration or 1) * time_base
        if segment:
            shift_packet(packet, self._offsets[segment])
