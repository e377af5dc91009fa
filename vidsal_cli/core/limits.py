"""Limits that bound memory and time."""

from vidsal_cli.core.errors import VidsalError

MAX_FRAME_PIXELS = 8192 * 8192

MAX_KEYFRAME_GROUP_LENGTH = 30
"""Bounds the frames that one keyframe keeps in memory. It is reached only above 240 frames per second."""

MAX_OBJECTS_PER_FRAME = 32
"""Bounds the time that tracking spends on a frame of noise."""


class FrameTooLargeError(VidsalError):
    def __init__(self, source: object) -> None:
        super().__init__(f"{source}: over the limit of {MAX_FRAME_PIXELS:,} pixels (8192×8192) in a frame")


def validate_frame_size(size: tuple[int, int], source: object) -> None:
    """Raise `FrameTooLargeError`, which names `source`, if (width, height) exceeds `MAX_FRAME_PIXELS`."""
    if size[0] * size[1] > MAX_FRAME_PIXELS:
        raise FrameTooLargeError(source)
