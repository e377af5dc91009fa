"""Decoding a video stream's packets, past errors, to progressive frames."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, groupby

import av
import av.filter
from av.video.stream import VideoStream

from vidsal_cli.core.limits import MAX_FRAME_PIXELS
from vidsal_cli.media.av_log import WorkerLog, capture_log, describe_error, find_data_loss
from vidsal_cli.media.demuxer import Packet, get_codec_name, get_tags

# FFmpeg's own VP8 and VP9 decoders drop alpha.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_MIN_DEINTERLACED_SIZE = 16


class VideoDecoder:
    def __init__(self, stream: VideoStream, thread_count: int = 0) -> None:
        """A `thread_count` of zero selects it from the number of cores."""
        self.first_error: str | None = None
        self.context = stream.cctx
        if get_tags(stream).get("alpha_mode") == "1" and (name := _ALPHA_DECODERS.get(get_codec_name(stream))):
            self.context = av.VideoCodecContext.create(name, "r")  # type: ignore[assignment]
        self.context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self.context.thread_type, self.context.thread_count = "AUTO", thread_count

    def decode_packets(self, packets: Iterable[Packet]) -> Generator[av.VideoFrame]:
        """Yield every frame that can be decoded, in presentation order, and record the first error."""
        with closing(WorkerLog(self.context.name)) as worker_log:
            try:
                for packet in chain(packets, [None]):
                    frames = self._decode_packet(packet)
                    self.first_error = self.first_error or worker_log.first_error
                    yield from frames
            finally:
                # Waits for the worker threads, which must not log during interpreter shutdown.
                self.context.flush_buffers()

    def _decode_packet(self, packet: Packet | None) -> list[av.VideoFrame]:
        frames, message = [], "incomplete packet" if packet is not None and packet.is_corrupt else None
        with capture_log() as log:
            try:
                frames = self.context.decode(packet)
            except av.FFmpegError as error:
                message = describe_error(error, log)
        for frame in frames:
            frame.pts = frame.best_effort_timestamp
        if any(frame.is_corrupt for frame in frames):
            message = message or "corrupt frame"
        self.first_error = self.first_error or find_data_loss(log) or message
        return frames


def deinterlace_frames(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Yield one frame for each, with its timing. Only frames that are flagged as interlaced are changed."""
    for _, group in groupby(frames, lambda frame: (frame.width, frame.height, frame.format.name)):
        for frame in group:
            if frame.interlaced_frame and min(frame.width, frame.height) >= _MIN_DEINTERLACED_SIZE:
                yield from _apply_bwdif(frame, group)  # noqa: B031 (it consumes the rest of the group)
            else:
                yield frame


def _apply_bwdif(first: av.VideoFrame, rest: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    parameters = f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base=1/1"
    graph.link_nodes(
        graph.add("buffer", f"{parameters}:colorspace={first.colorspace}:range={first.color_range}"),
        graph.add("bwdif", "mode=send_frame:deint=interlaced"),
        graph.add("buffersink"),
    ).configure()
    timings: deque[tuple[int | None, int]] = deque()
    for index, frame in enumerate(chain([first], rest, [None])):
        if frame is not None:
            timings.append((frame.pts, frame.duration))
            frame.pts = index
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                output = graph.vpull()
                output.pts, output.duration = timings.popleft()
                yield output
