"""Carrying a source's audio, subtitles, chapters, fonts and timecode into the output."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.stream import Disposition, Stream

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.audio_decoder import AudioDecoder
from vidsal_cli.media.audio_track import AudioTrack
from vidsal_cli.media.containers import Container
from vidsal_cli.media.demuxer import Demuxer, Packet, get_codec_name, get_packet_time, get_tags, to_fraction
from vidsal_cli.media.subtitle_track import SubtitleTrack, can_store_subtitles
from vidsal_cli.media.timecode import offset_timecode
from vidsal_cli.media.video_reader import VideoReader
from vidsal_cli.structures.time_range import TimeRange

_MAX_INTERLEAVE_SECONDS = 10
_MAX_DURATION_ERROR_SECONDS = Fraction(1, 10)
_MAX_PADDING_SAMPLES = 4096
_CHAPTER_TIME_BASE = Fraction(1, 1000)
_FORMATS_WITH_FIXED_AUDIO = ("matroska", "nut")
"""These have no edit lists and describe each stream in the header, so a pipe of one can be copied unseen."""


class SideStreams:
    def __init__(
        self,
        reader: VideoReader,
        output: OutputContainer,
        video_stream: Stream,
        container: Container,
        time_range: TimeRange,
        first_frame_seconds: Fraction,
    ) -> None:
        """Add the streams and metadata to `output`. Both times are on the clock of `Frame.time_seconds`."""
        self._reader, self._output, self._container = reader, output, container
        self._demuxer = reader.pipe_demuxer or self._open_demuxer()
        self.notices: list[str] = []
        self._tracks: dict[int, AudioTrack | SubtitleTrack] = {}
        self._unplayable_errors: list[str] = []
        info, streams = reader.info, self._demuxer.container.streams
        # Audio that precedes the first frame is kept, unless the start was trimmed.
        self.origin_seconds = first_frame_seconds if time_range.start_seconds or not streams.audio else Fraction(0)
        end = None if time_range.end_seconds is None else info.origin_seconds + time_range.end_seconds
        self._time_range = TimeRange(info.origin_seconds + self.origin_seconds, end)
        self._add_audio_tracks(is_trimmed=time_range != TimeRange())
        self._add_other_streams()
        self._add_chapters()
        self._copy_stream_tags(streams[info.stream_index], video_stream)
        video_stream.disposition = Disposition.default
        frame_count = round((first_frame_seconds - info.video_start_seconds) * info.frame_rate)
        if info.timecode and (timecode := offset_timecode(info.timecode, frame_count, info.frame_rate)):
            video_stream.metadata["timecode"] = timecode
        self._queue = deque[Packet]() if reader.pipe_packets is None else reader.pipe_packets
        is_read_here = self._tracks and not reader.pipe_demuxer
        self._packets = self._read_packets(self._demuxer, list(self._tracks)) if is_read_here else iter(())

    @property
    def _audio_tracks(self) -> list[AudioTrack]:
        return [track for track in self._tracks.values() if isinstance(track, AudioTrack)]

    @property
    def decode_error(self) -> str | None:
        errors = [*self._unplayable_errors, *(self._describe_loss(track.statistics) for track in self._audio_tracks)]
        return "; ".join(filter(None, errors)) or None

    def get_packets(self, end_seconds: Fraction | None) -> Iterator[Packet]:
        """Yield the output packets up to `end_seconds` in the output, or with None all the remaining ones."""
        limit = None if end_seconds is None else self._time_range.start_seconds + end_seconds
        while (packet := self._queue.popleft() if self._queue else next(self._packets, None)) is not None:
            if limit is not None and (get_packet_time(packet) or limit) > limit:
                self._queue.appendleft(packet)
                return
            if track := self._tracks.get(packet.stream_index):
                yield from track.convert_packet(packet)
        if end_seconds is None:
            for track in self._tracks.values():
                yield from track.flush()

    def close(self) -> None:
        if not self._reader.pipe_demuxer:
            self._demuxer.close()

    def verify_output(self, path: Path, display_path: Path) -> None:
        """Raise `VidsalError` unless the finished file at `path` has the planned audio; name the tags that it lacks."""
        tracks = [track for track in self._audio_tracks if track.statistics.interval]
        if not tracks:
            return
        with closing(Demuxer(path)) as demuxer:
            streams = list(demuxer.container.streams.audio)
            intervals: dict[int, tuple[Fraction, Fraction]] = {}
            for packet in demuxer.read_packets([stream.index for stream in streams]):
                if (time := get_packet_time(packet)) is not None:
                    start, _ = intervals.get(packet.stream_index, (time, time))
                    intervals[packet.stream_index] = (
                        start,
                        time + (packet.duration or 0) * to_fraction(packet.time_base),
                    )
            streams = [stream for stream in streams if stream.index in intervals]
            if len(streams) != len(tracks):
                raise VidsalError(f"cannot write {display_path}: it has {len(streams)} of {len(tracks)} audio streams")
            for track, stream in zip(tracks, streams, strict=True):
                assert track.statistics.interval
                expected, actual = (end - start for start, end in (track.statistics.interval, intervals[stream.index]))
                if abs(actual - expected) > _MAX_DURATION_ERROR_SECONDS + _MAX_PADDING_SAMPLES / track.sample_rate:
                    raise VidsalError(
                        f"cannot write {display_path}: audio stream {track.source.index} lasts "
                        f"{float(actual):.2f} s instead of {float(expected):.2f} s"
                    )
                if (language := track.source.language) not in (None, "und", stream.language):
                    self.notices.append(
                        f"{self._container.muxer} cannot store the language tag {language!r} "
                        f"of stream {track.source.index}"
                    )

    def _open_demuxer(self) -> Demuxer:
        return Demuxer(self._reader.path, probe_whole_file=self._reader.info.format_name == "mpeg")

    def _create_decoders(self, demuxer: Demuxer) -> dict[int, AudioDecoder]:
        return {
            stream.index: AudioDecoder(stream, self._time_range, has_edit_list=demuxer.format_name == "mov")
            for stream in demuxer.container.streams.audio
            if stream.cctx is not None
        }

    def _read_packets(self, demuxer: Demuxer, indices: list[int]) -> Iterator[Packet]:
        # A subtitle cue may start long before the time range.
        if not demuxer.container.streams.subtitles:
            demuxer.seek(self._time_range.start_seconds, self._reader.info.stream_index)
        for packet in demuxer.read_packets(indices):
            time = get_packet_time(packet)
            if time is not None and self._time_range.is_past_end(time - _MAX_INTERLEAVE_SECONDS):
                return
            yield packet

    def _scan_audio(self) -> dict[int, AudioDecoder]:
        """Decode all the audio once, as only that reveals corruption or a change of layout."""
        with closing(self._open_demuxer()) as demuxer:
            scans = self._create_decoders(demuxer)
            for packet in self._read_packets(demuxer, list(scans)):
                deque(scans[packet.stream_index].decode_packet(packet), maxlen=0)
        return scans

    def _add_audio_tracks(self, is_trimmed: bool) -> None:
        decoders, is_pipe = self._create_decoders(self._demuxer), bool(self._reader.pipe_demuxer)
        scans = self._scan_audio() if decoders and not is_pipe else {}
        allow_copy = not is_pipe or (not is_trimmed and self._demuxer.format_name in _FORMATS_WITH_FIXED_AUDIO)
        for stream in self._demuxer.container.streams.audio:
            scan = scans.get(stream.index)
            if stream.index not in decoders:
                self.notices.append(f"audio stream {stream.index} has no decoder, and is omitted")
            elif scan and not scan.interval and scan.first_error:
                self._unplayable_errors.append(f"audio stream {stream.index} cannot be decoded ({scan.first_error[1]})")
            elif scan and not scan.interval:
                self.notices.append(f"audio stream {stream.index} has no samples in the time range, and is omitted")
            else:
                origin = self._time_range.start_seconds
                track = AudioTrack(self._output, self._container, decoders[stream.index], scan, origin, allow_copy)
                self._add_track(track)
                if track.is_discrete:
                    self.notices.append(
                        f"audio stream {stream.index} is encoded as {track.stream.cctx.channels} discrete Opus "
                        "channels, which some players do not support: .mov and .mkv store PCM"
                    )

    def _add_other_streams(self) -> None:
        streams, info, omitted = self._demuxer.container.streams, self._reader.info, []
        for stream in streams.subtitles:
            if can_store_subtitles(self._container, stream):
                self._add_track(SubtitleTrack(self._output, self._container, stream, self._time_range))
            else:
                omitted.append(f"subtitle stream {stream.index} ({get_codec_name(stream)})")
        for attachment in streams.attachments:
            name = attachment.metadata.get("filename", "")
            # Subtitles need their fonts. Other attachments may hold location or device data.
            if self._container.muxer == "matroska" and name.lower().endswith((".ttf", ".otf", ".ttc")):
                self._output.add_attachment(name, attachment.mimetype or "font/sfnt", attachment.data)
            else:
                omitted.append(f"attachment {name!r}")
        if info.has_closed_captions:
            omitted.append("embedded closed captions")
        if omitted:
            self.notices.append(f"not stored in the {self._container.muxer} output: {', '.join(omitted)}")

    def _add_track(self, track: AudioTrack | SubtitleTrack) -> None:
        self._tracks[track.source.index] = track
        self._copy_stream_tags(track.source, track.stream)

    def _copy_stream_tags(self, source: Stream, target: Stream) -> None:
        """Copy the language, title and disposition only: other tags can identify a place or a device."""
        tags = get_tags(source)
        # The MP4 demuxer reports a title as `name`.
        values = {"language": tags.get("language"), "title": tags.get("title") or tags.get("name")}
        target.metadata.clear()
        target.metadata.update({key: value for key, value in values.items() if value})
        target.disposition = source.disposition

    def _add_chapters(self) -> None:
        chapters: list[av.container.Chapter] = []
        for chapter in self._demuxer.container.chapters():
            time_base = Fraction(chapter["time_base"].numerator, chapter["time_base"].denominator)
            start, end = chapter["start"] * time_base, chapter["end"] * time_base
            if interval := self._time_range.clip_interval(start, max(end, start + _CHAPTER_TIME_BASE)):
                first, last = (round((time - self._time_range.start_seconds) / _CHAPTER_TIME_BASE) for time in interval)
                title = {key: value for key, value in chapter.get("metadata", {}).items() if key.lower() == "title"}
                chapters.append(
                    {
                        "id": len(chapters) + 1,
                        "start": first,
                        "end": last,
                        "time_base": _CHAPTER_TIME_BASE,
                        "metadata": title,
                    }
                )
        if chapters:
            self._output.set_chapters(chapters)

    def _describe_loss(self, decoder: AudioDecoder) -> str | None:
        if not decoder.first_error:
            return None
        time, cause = decoder.first_error
        seconds = float(time - self._reader.info.origin_seconds)
        return f"audio stream {decoder.stream_index} has missing or corrupt samples after {seconds:.2f} s ({cause})"
