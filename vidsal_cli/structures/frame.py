"""One decoded frame, upright and with square pixels."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import cv2

from vidsal_cli.core.arrays import DenseArray, RgbImage, Uint8Plane
from vidsal_cli.ops.boxes import Box
from vidsal_cli.ops.image import resize
from vidsal_cli.structures.pixels import Pixels

_PYRAMID_BASE_SIZE = 320
_MIN_DIRECT_RESIZE_SIZE = 256
"""A smaller square is downsampled from the cached `_PYRAMID_BASE_SIZE` square, at no visible loss."""
_THUMBNAIL_SIZE = 80
_BLACK = (0, 0, 0)
_GRAY = (128, 128, 128)


@dataclass(frozen=True)
class Frame:
    index: int
    """Zero-based, in the whole source."""
    name: str
    """The stem of the per-frame output files."""
    time_seconds: Fraction
    duration_seconds: Fraction
    pixels: Pixels
    """8-bit SDR: what the networks see."""
    alpha: Uint8Plane | None = None
    shot: int = 0
    """The number of shot boundaries before this frame."""
    high_depth_pixels: Pixels | None = None
    """The same image in uint16, possibly HDR. It is present only if the source has it and an output keeps it."""
    device_planes: dict[int, DenseArray] = field(default_factory=dict, repr=False, compare=False)
    """The planes of `pixels` that have been uploaded, by index."""
    _resized_rgb_cache: dict[int, RgbImage] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def display_pixels(self) -> Pixels:
        """`pixels`, composited over black."""
        return self._composite_over_black(self.pixels)

    @cached_property
    def output_pixels(self) -> Pixels:
        """Like `display_pixels`, but in the depth and color space that the output keeps."""
        return self._composite_over_black(self.high_depth_pixels) if self.high_depth_pixels else self.display_pixels

    @property
    def layout(self) -> Hashable:
        """Frames can share a batch if this is equal."""
        return self.pixels.size, self.pixels.is_yuv, self.pixels.tags

    @property
    def thumbnail(self) -> RgbImage:
        return self.get_resized_rgb(_THUMBNAIL_SIZE)

    def copy_without_cache(self) -> Frame:
        return replace(self, device_planes={}, _resized_rgb_cache={})

    def get_resized_rgb(self, size: int) -> RgbImage:
        """Return the whole frame as (size, size, 3) uint8 RGB. The array is cached: do not modify it."""
        cache = self._resized_rgb_cache
        if size in cache:
            return cache[size]
        if size <= _PYRAMID_BASE_SIZE // 2:
            cache[size] = resize(self.get_resized_rgb(2 * size), (size, size))
        elif size < _MIN_DIRECT_RESIZE_SIZE:
            cache[size] = resize(self.get_resized_rgb(_PYRAMID_BASE_SIZE), (size, size))
        else:
            cache[size] = self.crop_and_resize(Box.from_size(self.pixels.size), size)
        return cache[size]

    def crop_and_resize(self, box: tuple[int, int, int, int], size: int) -> RgbImage:
        """Return `box` (left, top, right, bottom) as (size, size, 3) uint8 RGB.

        Transparent pixels become mid-gray, which contrasts with both a dark and a light foreground.
        """
        box = Box(*box)
        resized = Pixels((self.pixels.crop(box).resize_to_rgb((size, size)),))
        if self.alpha is not None:
            resized = resized.blend_color(_GRAY, cv2.bitwise_not(resize(self.alpha[box.slices], (size, size))))
        return resized.rgb

    def _composite_over_black(self, pixels: Pixels) -> Pixels:
        return pixels if self.alpha is None else pixels.blend_color(_BLACK, cv2.bitwise_not(self.alpha))
