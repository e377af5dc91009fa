"""An image in the layout that it was decoded in, so that a video stays in YUV from decoder to encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, RgbImage, Uint8Plane
from vidsal_cli.ops.boxes import Box, align_box, get_bounding_box
from vidsal_cli.ops.image import Size, get_size, resize
from vidsal_cli.structures.color import (
    BT709,
    SRGB,
    ColorMetadata,
    convert_bit_depth,
    convert_rgb,
    get_rgb_to_yuv_matrix,
    get_yuv_to_rgb_matrix,
)

Color = tuple[int, int, int]
"""sRGB in 0..255."""

LUMA_WEIGHTS = (0.299, 0.587, 0.114)
"""Of red, green and blue, in the luma of an RGB image."""

UINT8, UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)


def get_chroma_size(size: Size) -> Size:
    return (size[0] + 1) // 2, (size[1] + 1) // 2


@dataclass(frozen=True)
class Pixels:
    planes: tuple[Array, ...]
    """Limited-range Y, U and V in 4:2:0, or one full-range gray, RGB or RGBA (straight alpha) array.

    The dtype is uint8 or uint16. In uint16, YUV has 10 bits and the other layouts have 16.
    """
    tags: ColorMetadata = BT709

    @property
    def size(self) -> Size:
        return get_size(self.planes[0])

    @property
    def dtype(self) -> np.dtype:
        return self.planes[0].dtype

    @property
    def is_yuv(self) -> bool:
        return len(self.planes) == 3

    @cached_property
    def rgb(self) -> RgbImage:
        """(height, width, 3) uint8, in the color space of `tags`."""
        return convert_bit_depth(self.resize_to_rgb(self.size), UINT8)

    @property
    def array(self) -> Array:
        """Gray, RGB or RGBA uint8 in sRGB, for image files: YUV becomes RGB, and HDR is tone-mapped."""
        return self.convert(BT709, UINT8, to_yuv=False).planes[0]

    @property
    def channels(self) -> tuple[Sequence[Uint8Plane], Array]:
        """The three planes of 8-bit pixels, and the 3×4 affine map from them to RGB."""
        if self.is_yuv:
            return self.planes, get_yuv_to_rgb_matrix(self.tags.matrix)
        return cv2.split(self.rgb), np.eye(3, 4)

    @property
    def luma(self) -> Uint8Plane:
        """Of 8-bit pixels."""
        return self.planes[0] if self.is_yuv else cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @property
    def luma_weights(self) -> list[float]:
        """The four weights that give `luma` from (red, green, blue, 1)."""
        return get_rgb_to_yuv_matrix(self.tags.matrix, False)[0].tolist() if self.is_yuv else [*LUMA_WEIGHTS, 0]

    def resize_to_rgb(self, size: Size) -> Array:
        """Return full-range RGB of `size`, with the same dtype and color space."""
        planes = [resize(plane, size) for plane in self.planes]
        if self.is_yuv:
            return cv2.transform(cv2.merge(planes), get_yuv_to_rgb_matrix(self.tags.matrix, self.dtype == UINT16))
        return planes[0] if planes[0].ndim == 3 else cv2.cvtColor(planes[0], cv2.COLOR_GRAY2RGB)

    def convert(self, tags: ColorMetadata, dtype: np.dtype, to_yuv: bool) -> Pixels:
        """Return the same image in the color space `tags`. Gray and alpha only change depth, and cannot become YUV."""
        if to_yuv and self.is_yuv and (tags, dtype) == (self.tags, self.dtype):
            return self
        array = self.resize_to_rgb(self.size) if self.is_yuv else self.planes[0]
        if array.ndim == 2 or self.tags.has_same_rgb_space(tags):
            array = convert_bit_depth(array, dtype)
        else:
            rgb = convert_rgb(array[..., :3], self.tags, tags, dtype)
            array = rgb if array.shape[2] == 3 else np.dstack([rgb, convert_bit_depth(array[..., 3], dtype)])
        if not to_yuv:
            return Pixels((array,), tags)
        luma, *chroma = cv2.split(cv2.transform(array, get_rgb_to_yuv_matrix(tags.matrix, dtype == UINT16)))
        return Pixels((luma, *(resize(plane, get_chroma_size(self.size)) for plane in chroma)), tags)

    def copy(self) -> Pixels:
        return Pixels(tuple(plane.copy() for plane in self.planes), self.tags)

    def crop(self, box: Box) -> Pixels:
        """Return a view of `box`. Chroma is aligned with luma only if its left and top edges are even."""
        first, *chroma = self.planes
        return Pixels((first[box.slices], *(plane[box.chroma_slices] for plane in chroma)), self.tags)

    def resize(self, size: Size) -> Pixels:
        first, *chroma = self.planes
        return Pixels((resize(first, size), *(resize(plane, get_chroma_size(size)) for plane in chroma)), self.tags)

    def create_filled(self, color: Color, size: Size) -> Pixels:
        """Return a solid image of `size` with this layout, dtype and color space. Alpha, if any, is zero."""
        values = Pixels((np.array([[color]], np.uint8),), SRGB).convert(self.tags, self.dtype, self.is_yuv).planes
        if self.planes[0].shape[2:] == (4,):
            values = (np.pad(values[0], ((0, 0), (0, 0), (0, 1))),)
        elif not self.is_yuv and self.planes[0].ndim == 2:
            values = (cv2.cvtColor(values[0], cv2.COLOR_RGB2GRAY),)
        sizes = size, get_chroma_size(size), get_chroma_size(size)
        planes = (
            value.repeat(width, 1).repeat(height, 0) for value, (width, height) in zip(values, sizes, strict=False)
        )
        return Pixels(tuple(planes), self.tags)

    def get_aligned_box(self, opacity: Uint8Plane) -> Box | None:
        """Return the bounding box of the nonzero `opacity` on even pixels, or None if all of it is zero."""
        box = get_bounding_box(opacity)
        return box and align_box(box[:2], box[2:], self.size)

    def blend_color(self, color: Color, opacity: Uint8Plane, scale: float = 1) -> Pixels:
        """Return a copy with `color` blended over it by `scale` times the (height, width) `opacity` in 0..255."""
        if not (box := self.get_aligned_box(opacity)):
            return self
        blended = self.copy()
        blended.blend_in_place(
            self.create_filled(color, box.size), cv2.convertScaleAbs(opacity[box.slices], alpha=scale), box
        )
        return blended

    def blend_in_place(self, foreground: Pixels, opacity: Uint8Plane, box: Box) -> None:
        """Blend `foreground` into the aligned `box`. The result is exact where `opacity` is 0 or 255.

        `foreground` has this layout (YUV or RGB), dtype and color space. It and `opacity` have the size of `box`.
        """
        depth = cv2.CV_8U if self.dtype == UINT8 else cv2.CV_16U
        for region, plane in zip(self.crop(box).planes, foreground.planes, strict=True):
            opacity = resize(opacity, get_size(region))
            weight = opacity if region.ndim == 2 else cv2.cvtColor(opacity, cv2.COLOR_GRAY2RGB)
            background_term = cv2.multiply(region, cv2.bitwise_not(weight), scale=1 / 255, dtype=depth)
            cv2.add(background_term, cv2.multiply(plane, weight, scale=1 / 255, dtype=depth), dst=region)

    def resize_to_cover(self, size: Size) -> Pixels:
        """Return the largest centered crop with the aspect ratio of `size`, scaled to `size`."""
        margin = np.maximum(self.size - np.multiply(size, min(np.divide(self.size, size))), 0) // 2
        return self.crop(align_box(margin, self.size - margin, self.size)).resize(size)

    def resize_with_padding(self, size: Size) -> Pixels:
        """Return the image scaled to fit `size`, centered on black (transparent for RGBA).

        It is stretched instead if the aspect ratios differ by at most one source pixel, the error of an even crop.
        """
        if size == self.size:
            return self
        scale = min(np.divide(size, self.size))
        fitted = np.maximum(np.rint(np.multiply(self.size, scale)), 1).astype(int)
        if max(size - fitted) <= max(scale, 1):
            return self.resize(size)
        padded, start = self.create_filled((0, 0, 0), size), (size - fitted) // 4 * 2
        box = Box(*start.tolist(), *(start + fitted).tolist())
        for region, plane in zip(padded.crop(box).planes, self.resize(box.size).planes, strict=True):
            region[:] = plane
        return padded
