"""The eight orientations that EXIF and a video's display matrix can express."""

from typing import NamedTuple

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array


class Orientation(NamedTuple):
    """The steps that make a stored image upright, in this order."""

    transpose: bool = False
    flip_horizontal: bool = False
    flip_vertical: bool = False

    @classmethod
    def from_exif(cls, value: object) -> Orientation:
        return cls(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    @classmethod
    def from_display_matrix(cls, matrix: bytes) -> Orientation:
        """Round FFmpeg's 3×3 int32 matrix, which maps (x, y) to (ax + cy, bx + dy), to a multiple of 90 degrees."""
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        return cls(False, a < 0, d < 0) if abs(a) >= abs(b) else cls(True, c < 0, b < 0)

    def apply(self, image: Array) -> Array:
        """Return a contiguous upright array, which is `image` itself if nothing needs to change."""
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_horizontal or self.flip_vertical:
            image = cv2.flip(image, -1 if self.flip_horizontal and self.flip_vertical else int(self.flip_horizontal))
        return np.ascontiguousarray(image)
