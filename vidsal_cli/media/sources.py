"""Selecting the reader for a path."""

import re
from fractions import Fraction
from pathlib import Path

from vidsal_cli.media.directories import is_image_file
from vidsal_cli.media.formats import STANDARD_STREAM
from vidsal_cli.media.reader import FrameReader
from vidsal_cli.structures.time_range import DEFAULT_FRAME_RATE, TimeRange

_HEADER_BYTES = 1 << 16
_ANIMATION_MARKER = re.compile(rb"\0\0\0\x08acTL|ANIM\x06\0\0\0|\A.{4}ftypavis", re.DOTALL)
"""In the header of an animated PNG, WebP or AVIF file."""


def open_reader(
    path: Path, time_range: TimeRange = TimeRange(), frame_rate: Fraction = DEFAULT_FRAME_RATE, numbered: bool = True
) -> FrameReader:
    """Open a video, `-` for a video on standard input, an image, or a directory of images.

    `frame_rate` applies to images. Unless it is `numbered`, a video seeks to `time_range`, and `Frame.index` then
    counts from the seek point.
    """
    # Each reader imports its own decoding libraries, which the other does not need.
    if path != STANDARD_STREAM and (path.is_dir() or _is_still_image(path)):
        from vidsal_cli.media.image_reader import ImageSequenceReader

        return ImageSequenceReader(path, frame_rate, time_range)
    from vidsal_cli.media.video_reader import VideoReader

    return VideoReader(path, time_range, numbered)


def _is_still_image(path: Path) -> bool:
    if not (is_image_file(path) and path.is_file()):
        return False
    with path.open("rb") as file:
        return not _ANIMATION_MARKER.search(file.read(_HEADER_BYTES))
