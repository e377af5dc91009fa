"""One subtitle stream of the output: copied, or converted to the container's text codec."""

from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
from av.container import OutputContainer
from av.subtitles.stream import SubtitleStream

from vidsal_cli.media.containers import Container
from vidsal_cli.media.demuxer import Packet, get_codec_name, get_packet_time, to_fraction
from vidsal_cli.structures.time_range import TimeRange

_TEXT_CODECS = ("ass", "ssa", "subrip", "srt", "webvtt", "mov_text", "text")
_TIME_BASE = Fraction(1, 1000)


def can_store_subtitles(container: Container, source: SubtitleStream) -> bool:
    return get_codec_name(source) in (*container.subtitle_codecs, *_TEXT_CODECS)


class SubtitleTrack:
    def __init__(
        self, output: OutputContainer, container: Container, source: SubtitleStream, time_range: TimeRange
    ) -> None:
        """Add a stream to `output` for the cues in `time_range`, which is on the source's clock."""
        self.source, self._time_range = source, time_range
        self._is_copied = get_codec_name(source) in container.subtitle_codecs
        self._next_pts = 0
        if self._is_copied:
            self.stream = output.add_stream_from_template(source, opaque=True)
        else:
            self.stream = cast(SubtitleStream, output.add_stream(container.subtitle_codecs[0]))
            source.cctx.open(strict=False)
            self.stream.cctx.subtitle_header, self.stream.cctx.time_base = source.cctx.subtitle_header, _TIME_BASE
        self.stream.time_base = _TIME_BASE

    def convert_packet(self, packet: Packet) -> Iterator[Packet]:
        """Yield the cue, clipped to the time range, unless it is outside it or empty."""
        if (start := get_packet_time(packet)) is None:
            return
        duration = (packet.duration or 0) * to_fraction(packet.time_base)
        if not (interval := self._time_range.clip_interval(start, start + max(duration, _TIME_BASE))):
            return
        if not self._is_copied:
            try:
                cue = self.source.cctx.decode2(packet)
                if not cue:
                    return
                packet = self.stream.cctx.encode_subtitle(cue)
            except av.FFmpegError:
                return
        first, last = (round((time - self._time_range.start_seconds) / _TIME_BASE) for time in interval)
        # MP4 requires strictly increasing timestamps, which simultaneous cues do not have.
        packet.pts = packet.dts = pts = max(first, self._next_pts)
        packet.duration, self._next_pts = max(last - pts, 1) if duration else 0, pts + 1
        packet.stream, packet.time_base = self.stream, _TIME_BASE
        yield packet

    def flush(self) -> Iterator[Packet]:
        yield from ()
