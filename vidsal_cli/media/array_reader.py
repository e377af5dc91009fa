"""Frames from a caller's arrays."""

from collections.abc import Generator, Iterable
from fractions import Fraction

import numpy as np

from vidsal_cli.core.arrays import RgbImage
from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.limits import validate_frame_size
from vidsal_cli.core.streams import close_iterator
from vidsal_cli.ops.image import get_size
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.pixels import Pixels


def read_array_frames(arrays: Iterable[RgbImage], frame_rate: Fraction) -> Generator[Frame]:
    """Yield a frame for each (height, width, 3) uint8 RGB array, at `frame_rate` frames per second."""
    try:
        for index, array in enumerate(map(np.asarray, arrays)):
            if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
                raise UsageError(f"frame {index} is {array.dtype} {array.shape}, not uint8 (height, width, 3) RGB")
            validate_frame_size(get_size(array), f"frame {index}")
            # Copied, because camera drivers reuse their buffer.
            yield Frame(index, f"{index:06d}", index / frame_rate, 1 / frame_rate, Pixels((array.copy(),)))
    finally:
        close_iterator(arrays)
