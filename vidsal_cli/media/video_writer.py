"""Writing a video file, or Matroska to standard output, with the source's other streams."""

import errno
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from vidsal_cli.core.atomic_files import write_atomically
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.scheduling import preserve_scheduling_policy
from vidsal_cli.media.av_log import capture_log, describe_error
from vidsal_cli.media.containers import EncoderConfig, select_encoding
from vidsal_cli.media.demuxer import Demuxer, Packet, to_fraction
from vidsal_cli.media.ffmpeg import format_options, get_input_arguments, run_ffmpeg
from vidsal_cli.media.formats import get_file_url
from vidsal_cli.media.hdr_metadata import HdrMetadata
from vidsal_cli.media.reader import FrameReader
from vidsal_cli.media.side_streams import SideStreams
from vidsal_cli.media.video_encoder import CODECS_WITH_HDR_METADATA, VideoEncoder
from vidsal_cli.media.video_reader import VideoReader
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.time_range import TimeRange

# The muxer buffers this much video while it waits for a sparse stream, such as subtitles.
_MAX_INTERLEAVE_MICROSECONDS = 500_000


class _StandardOutput:
    """Collects the muxer's bytes, so that blocking, signals and a closed pipe are handled outside its callback."""

    def __init__(self) -> None:
        self._chunks: deque[bytes | memoryview] = deque()
        self.write = self._chunks.append  # A builtin runs no signal handler, whose exception PyAV would swallow.

    def send(self) -> None:
        while self._chunks:
            chunk = memoryview(self._chunks.popleft())
            if (count := os.write(sys.stdout.fileno(), chunk)) < len(chunk):
                self._chunks.appendleft(chunk[count:])


class VideoWriter:
    def __init__(
        self,
        path: Path,
        temporary_path: Path | None,
        reader: FrameReader,
        config: EncoderConfig,
        time_range: TimeRange | None = None,
    ) -> None:
        """Write to `temporary_path`, or with None to standard output. `path` selects the container.

        Construct it before `reader` starts, as it requests high-depth frames and the audio of standard input.
        `time_range` is that of the output, which by default is the reader's.
        """
        self._path, self._temporary_path, self._reader, self._config = path, temporary_path, reader, config
        self._time_range, self._encoding = time_range or reader.time_range, select_encoding(path, config)
        reader.keeps_high_depth, reader.keeps_hdr = bool(self._encoding.high_depth_pixel_format), config.keep_hdr
        if isinstance(reader, VideoReader) and reader.pipe_demuxer:
            reader.pipe_packets = deque()
        self.notices: list[str] = []
        """After `finish`: what the output could not store."""
        self.decode_error: str | None = None
        """After `finish`: what was lost from the source's audio."""
        self._standard_output = _StandardOutput()
        self._output: OutputContainer | None = None
        self._side_streams: SideStreams | None = None
        self._encoder: VideoEncoder | None = None
        self._hdr_metadata = HdrMetadata()
        self._origin_seconds = Fraction(0)

    def write(self, frame: Frame, pixels: Pixels) -> None:
        """Encode `pixels` with the timing of `frame`. The first call fixes the size, depth and color space."""
        with self._translate_errors():
            encoder = self._encoder or self._open_output(frame, pixels)
            time = frame.time_seconds - self._origin_seconds
            self._mux_video(encoder.encode_frame(pixels, time, frame.duration_seconds))

    def finish(self) -> None:
        """Complete the output and check its audio, or raise `VidsalError`."""
        assert self._output and self._encoder, "no frame was written"
        with self._translate_errors():
            self._mux_video(self._encoder.flush())
            if self._side_streams:
                self._mux(self._side_streams.get_packets(None))
            self._output.close()
            self._output = None
            self._standard_output.send()
        if self._hdr_metadata and self._encoding.codec_name not in CODECS_WITH_HDR_METADATA:
            self._add_hdr_metadata_to_container()
        if self._side_streams:
            if self._temporary_path:
                self._side_streams.verify_output(self._temporary_path, self._path)
            self.notices += self._side_streams.notices
            self.decode_error = self._side_streams.decode_error
            self._side_streams.close()

    def abort(self) -> None:
        """Release everything, and delete the file unless `finish` has completed it."""
        if self._encoder:
            self._encoder.close()
        if self._output:
            with suppress(OSError):
                # Without the file, closing skips the second pass of `faststart`.
                if self._temporary_path:
                    self._temporary_path.unlink()
            with capture_log(), suppress(av.FFmpegError):
                self._output.close()
            self._output = None
        if self._side_streams:
            self._side_streams.close()

    @property
    def _muxer_options(self) -> dict[str, str]:
        options = {"max_interleave_delta": str(_MAX_INTERLEAVE_MICROSECONDS)}
        return options | ({"movflags": "+faststart"} if self._encoding.container.muxer in ("mp4", "mov") else {})

    def _open_output(self, frame: Frame, pixels: Pixels) -> VideoEncoder:
        reader, container = self._reader, self._encoding.container
        info = reader.info if isinstance(reader, VideoReader) else None
        source = frame.high_depth_pixels if self._encoding.high_depth_pixel_format else None
        tags = (source or pixels).tags
        if info and tags.is_hdr:
            self._hdr_metadata = info.hdr_metadata
        file = get_file_url(self._temporary_path) if self._temporary_path else self._standard_output
        self._output = av.open(file, "w", container.muxer, container_options=self._muxer_options)
        self._encoder = VideoEncoder(
            self._output,
            self._encoding,
            size=self._config.size or pixels.size,
            tags=tags,
            is_high_depth=source is not None,
            hdr_metadata=self._hdr_metadata,
            frame_rate=reader.frame_rate,
            time_base=reader.time_base,
            has_variable_rate=bool(info and info.has_variable_rate),
        )
        self._origin_seconds = frame.time_seconds
        if isinstance(reader, VideoReader):
            self._side_streams = SideStreams(
                reader, self._output, self._encoder.stream, container, self._time_range, frame.time_seconds
            )
            self._origin_seconds = self._side_streams.origin_seconds
        with preserve_scheduling_policy():
            self._output.start_encoding()
        return self._encoder

    def _mux_video(self, packets: Iterable[Packet]) -> None:
        for packet in packets:
            if self._side_streams:
                self._mux(self._side_streams.get_packets((packet.dts or 0) * to_fraction(packet.time_base)))
            self._mux([packet])

    def _mux(self, packets: Iterable[Packet]) -> None:
        assert self._output
        for packet in packets:
            self._output.mux_one(packet)
            self._standard_output.send()

    def _add_hdr_metadata_to_container(self) -> None:
        """Remux with the bundled ffmpeg, as PyAV cannot set this metadata on a stream."""
        if not self._temporary_path:
            self.notices.append("static HDR metadata is omitted: on standard output, only hevc and av1 store it")
            return
        metadata = self._hdr_metadata.format_options(("mastering_display:v", "content_light:v"), as_integers=True)
        input_options = format_options(metadata)
        output_options = format_options({"f": self._encoding.container.muxer, **self._muxer_options})
        # The muxer recreates the data streams, which hold timecode and chapters.
        streams = ["-copyts", "-map", "0", "-dn", "-c", "copy"]
        # The MP4 and MOV demuxer reports a stream's title as "name", but the muxer reads only "title".
        with closing(Demuxer(self._temporary_path)) as demuxer:
            for stream in demuxer.container.streams:
                if title := stream.metadata.get("name"):
                    streams += [f"-metadata:s:{stream.index}", f"title={title}"]
        with write_atomically(self._temporary_path) as remuxed:
            run_ffmpeg([*input_options, *get_input_arguments(self._temporary_path), *streams, *output_options], remuxed)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        with capture_log() as log:
            try:
                yield
            except av.FFmpegError as error:
                reason = "the disk is full" if error.errno == errno.ENOSPC else describe_error(error, log)
                raise VidsalError(f"cannot write {self._path}: {reason}") from error
