"""Axis-aligned boxes, and cropping and pasting maps by them."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from vidsal_cli.core.arrays import Array, Mask, Uint8Plane
from vidsal_cli.ops.image import Size, get_size


class Box(NamedTuple):
    """Pixel edges: `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_size(cls, size: Size) -> Box:
        return cls(0, 0, *size)

    @property
    def size(self) -> Size:
        return self.right - self.left, self.bottom - self.top

    @property
    def area(self) -> int:
        return (self.right - self.left) * (self.bottom - self.top)

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows, then columns."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def chroma_slices(self) -> tuple[slice, slice]:
        """The rows and columns that cover the box in a 4:2:0 chroma plane."""
        return slice(self.top // 2, (self.bottom + 1) // 2), slice(self.left // 2, (self.right + 1) // 2)

    def contains_box(self, other: Box) -> bool:
        return (
            min(other.left - self.left, other.top - self.top, self.right - other.right, self.bottom - other.bottom) >= 0
        )


def get_bounding_box(mask: Mask | Uint8Plane) -> Box | None:
    """Return the smallest box that contains every nonzero pixel, or None if there is none."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Box(left, top, left + width, top + height) if width else None


def align_box(start: ArrayLike, end: ArrayLike, frame_size: Size) -> Box:
    """Round the (x, y) corners outward to even pixels, as 4:2:0 chroma requires, and clip them to `frame_size`."""
    left, top = np.maximum(start, 0) // 2 * 2
    right, bottom = np.minimum(np.ceil(np.divide(end, 2)) * 2, frame_size)
    return Box(int(left), int(top), int(right), int(bottom))


def compute_padded_box(mask: Mask, frame_size: Size, margin: float) -> Box:
    """Return the aligned bounding box of `mask` in frame pixels, padded on each edge by `margin` of its extent.

    `mask` covers the frame at any resolution. An empty mask gives the whole frame.
    """
    start, extent = _get_scaled_bounds(mask, frame_size)
    return align_box(start - extent * margin, start + extent * (1 + margin), frame_size)


def compute_roi(mask: Mask, frame_size: Size, margin: float, min_size: ArrayLike, max_aspect_ratio: float) -> Box:
    """Like `compute_padded_box`, but shifted into the frame instead of clipped by it.

    As far as the frame allows, the box is at least `min_size` frame pixels (a scalar, or width and height), and its
    longer edge is at most `max_aspect_ratio` times its shorter edge.
    """
    start, extent = _get_scaled_bounds(mask, frame_size)
    size = np.maximum(extent * (1 + 2 * margin), min_size)
    size = np.minimum(np.maximum(size, size.max() / max_aspect_ratio), frame_size)
    start = (start + (extent - size) / 2).clip(0, frame_size - size)
    return align_box(start, start + size, frame_size)


def _get_scaled_bounds(mask: Mask, frame_size: Size) -> tuple[Array, Array]:
    box = get_bounding_box(mask) or Box.from_size(get_size(mask))
    start, extent = np.array([box[:2], box.size]) * frame_size / get_size(mask)
    return start, extent


def resample_box(values: Array, source: Box, target: Box, size: Size) -> Array:
    """Sample `values`, which covers `source`, bilinearly on a grid of `size` that covers `target`.

    Both boxes are in the same coordinates. Outside `source`, the border is replicated.
    """
    (source_width, source_height), (target_width, target_height) = source.size, target.size
    density_x, density_y = values.shape[1] / source_width, values.shape[0] / source_height
    scale_x, scale_y = density_x * target_width / size[0], density_y * target_height / size[1]
    shift_x = (target.left - source.left) * density_x + (scale_x - 1) / 2
    shift_y = (target.top - source.top) * density_y + (scale_y - 1) / 2
    matrix = np.array([[scale_x, 0, shift_x], [0, scale_y, shift_y]])
    return cv2.warpAffine(
        values, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )


def paste_box(values: Array, box: Box, frame_size: Size, size: Size, fill_value: float) -> Array:
    """Return a float32 map of `size` that covers the frame, with `values` inside `box` and `fill_value` outside."""
    inside = Box(*np.rint(np.array(box) * (*size, *size) / (*frame_size, *frame_size)).astype(int)).slices
    pasted = np.full(size[::-1], fill_value, np.float32)
    pasted[inside] = resample_box(values, box, Box.from_size(frame_size), size)[inside]
    return pasted
