"""Saliency maps from a matte video."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from vidsal_cli.core.arrays import Uint8Plane
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.demuxer import Demuxer
from vidsal_cli.media.masks import convert_rgba_to_map
from vidsal_cli.media.probe import probe_video
from vidsal_cli.media.video_reader import VideoReader


def read_matte_video(path: Path) -> Generator[Uint8Plane]:
    """Yield each frame's luma as (height, width) uint8 at the display size, from 0 (black) to 255 (white).

    See `convert_rgba_to_map` for a video with alpha. After the last frame, raise `VidsalError` if the file is
    truncated or corrupt.
    """
    reader = VideoReader(path)
    with closing(reader.decode_planes("gbrap" if reader.info.has_alpha else "gray")) as frames:
        for *_, planes in frames:
            yield convert_rgba_to_map([planes[index] for index in (2, 0, 1, 3)]) if planes[1:] else planes[0]
    if reader.decode_error:
        raise VidsalError(f"{path}: {reader.decode_error}")


def count_matte_frames(path: Path) -> int:
    """Count the visible video packets, without decoding them. A truncated file raises `VidsalError`."""
    stream_index = probe_video(path).stream_index
    with closing(Demuxer(path)) as demuxer:
        frame_count = sum(not packet.is_discard for packet in demuxer.read_packets([stream_index]))
    if demuxer.first_error:
        raise VidsalError(f"{path}: truncated or corrupt after {frame_count} frames ({demuxer.first_error})")
    return frame_count
