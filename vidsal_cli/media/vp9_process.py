"""Encoding 10-bit VP9 with the bundled ffmpeg executable, as PyAV's libvpx is built for 8 bits only."""

import subprocess
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

import av
from av.container import OutputContainer

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.av_frames import get_plane_views
from vidsal_cli.media.demuxer import Packet
from vidsal_cli.media.ffmpeg import format_options, get_ffmpeg_command, run_ffmpeg
from vidsal_cli.media.formats import get_file_url
from vidsal_cli.ops.image import Size
from vidsal_cli.structures.color import ColorMetadata

_IVF_FILE_HEADER_BYTES, _IVF_FRAME_HEADER_BYTES = 32, 12
_VP9_INTER_FRAME_FLAG = 0x04  # in the first byte, for profiles 0 to 2


class Vp9Process:
    """Raw yuv420p10le frames go in and IVF comes out, one packet for each frame. The timestamps stay here."""

    def __init__(
        self, output: OutputContainer, size: Size, frame_rate: Fraction, tags: ColorMetadata, options: Mapping[str, str]
    ) -> None:
        """Add a stream to `output`. `options` are those of libvpx-vp9."""
        shape, rate = "{}x{}".format(*size), f"{frame_rate.numerator}/{frame_rate.denominator}"
        labels = f"range=tv:colorspace={tags.matrix}:color_primaries={tags.primaries}:color_trc={tags.transfer}"
        encoding = ["-vf", f"setsar=1,setparams={labels}", "-c:v", "libvpx-vp9", "-lag-in-frames", "0"]
        encoding += format_options({f"{name}:v": value for name, value in options.items()})
        with TemporaryDirectory() as directory:
            # One frame with the same settings gives the muxer its stream parameters.
            path, source = Path(directory, "template.mkv"), f"nullsrc=s={shape}:r={rate},format=yuv420p10le"
            run_ffmpeg(["-f", "lavfi", "-i", source, "-frames:v", "1", *encoding], path)
            with av.open(get_file_url(path)) as template:
                self.stream = output.add_stream_from_template(template.streams.video[0], opaque=True)
        raw_input = ["-f", "rawvideo", "-pix_fmt", "yuv420p10le", "-s", shape, "-framerate", rate, "-i", "pipe:0"]
        command = get_ffmpeg_command([*raw_input, *encoding, "-f", "ivf", "pipe:1"])
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._payloads: deque[bytes] = deque()
        self._timestamps: deque[tuple[int | None, av.AVRational]] = deque()
        self._reader = threading.Thread(target=self._read_payloads, daemon=True)
        self._reader.start()

    def encode(self, frame: av.VideoFrame | None) -> list[Packet]:
        """Return the packets that are ready; with None, wait for all of them."""
        try:
            if frame is None:
                self._input.close()
                self._reader.join()
            else:
                self._timestamps.append((frame.pts, frame.time_base))
                self._input.writelines(plane.tobytes() for plane in get_plane_views(frame))
        except BrokenPipeError as error:
            raise VidsalError(f"the VP9 encoder exited early, with status {self._process.wait()}") from error
        if frame is None and (self._process.wait() or len(self._payloads) != len(self._timestamps)):
            raise VidsalError(f"the VP9 encoder exited early, with status {self._process.returncode}")
        return [self._create_packet(self._payloads.popleft()) for _ in range(len(self._payloads))]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._input.close()

    def _create_packet(self, payload: bytes) -> Packet:
        packet: Packet = av.Packet(payload)
        packet.stream, packet.is_keyframe = self.stream, not payload[0] & _VP9_INTER_FRAME_FLAG
        packet.pts, packet.time_base = self._timestamps.popleft()
        packet.dts = packet.pts
        return packet

    def _read_payloads(self) -> None:
        with cast(IO[bytes], self._process.stdout) as pipe:
            pipe.read(_IVF_FILE_HEADER_BYTES)
            while payload := pipe.read(int.from_bytes(pipe.read(_IVF_FRAME_HEADER_BYTES)[:4], "little")):
                self._payloads.append(payload)
