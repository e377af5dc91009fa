"""Learned upsampling: `matte` predicts a local affine function of color, which refines the logits near boundaries.

Color is applied at `_GUIDE_SIZE`, and only luma at full resolution: video stores little finer chroma.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vidsal_cli.core.arrays import Array, DenseArray, Mask
from vidsal_cli.dense import DenseOps
from vidsal_cli.models.matte_predictor import MATTE_GRID_SIZE, MATTE_RADIUS, MattePredictor
from vidsal_cli.ops.boxes import Box, get_bounding_box
from vidsal_cli.ops.image import Size, get_size
from vidsal_cli.structures.frame import Frame

_GRID_SIZE = (MATTE_GRID_SIZE, MATTE_GRID_SIZE)
_GUIDE_SIZE = 4 * MATTE_GRID_SIZE
_MIN_VISIBLE_LOGIT = -float(np.log(2 * 255))
"""The sigmoid of a lower logit rounds to 0 in 8 bits."""
_UNCERTAIN_LOGIT = 2.5
"""Refinement is off around logits up to this, and has full strength around twice this."""
_MAX_EROSION = 1
"""Color cannot lower a logit below the minimum within this many logit pixels."""


class _Window(NamedTuple):
    """A box in a pixel grid that covers the frame."""

    box: Box
    grid_size: Size

    def rescale(self, grid_size: Size, margin: int = 0) -> _Window:
        """Return the window in another grid that covers this one, padded by `margin` pixels of that grid."""
        (left, top, right, bottom), (width, height) = self
        new_width, new_height = grid_size
        box = Box(
            max(left * new_width // width - margin, 0),
            max(top * new_height // height - margin, 0),
            min(-(-right * new_width // width) + margin, new_width),
            min(-(-bottom * new_height // height) + margin, new_height),
        )
        return _Window(box, grid_size)

    def crop(self, batch: DenseArray) -> DenseArray:
        return batch[:, *self.box.slices]

    def resample(self, ops: DenseOps, batch: DenseArray, target: _Window) -> DenseArray:
        """Interpolate `batch`, which covers this window, bilinearly at the pixels of `target`."""
        if target == self:
            return batch
        # Both boxes are exact in a grid whose size is the product of theirs.
        size = self.grid_size[0] * target.grid_size[0], self.grid_size[1] * target.grid_size[1]
        sources, targets = ([window.rescale(size).box] * len(batch) for window in (self, target))
        return ops.resample(batch, sources, targets, target.box.size)


class MatteUpsampler:
    def __init__(self, predict_coefficients: MattePredictor) -> None:
        self._predict_coefficients = predict_coefficients

    def __call__(self, ops: DenseOps, frames: Sequence[Frame], logits: DenseArray) -> Array:
        """Return maps at the frames' size. They are bilinear at more than 5% of that size from a boundary."""
        frame_size, (width, height) = frames[0].pixels.size, get_size(logits[0])
        maps = np.zeros((len(frames), *frame_size[::-1]), np.uint8)
        if (visible_box := get_bounding_box(_find_visible_pixels(ops, logits))) is None:
            return maps
        cells = _Window(visible_box, (width, height)).rescale(_GRID_SIZE, MATTE_RADIUS)
        coarse_window = cells.rescale((2 * MATTE_GRID_SIZE, 2 * MATTE_GRID_SIZE))
        coarse_logits = coarse_window.crop(ops.resize(logits, coarse_window.grid_size))
        images = cells.crop(ops.resize_frames(frames, MATTE_GRID_SIZE))
        coefficients = self._predict_coefficients(images, coarse_logits)
        coefficients *= _compute_confidence(ops, ops.resize(coarse_logits, cells.box.size))[:, None]

        guide_window = cells.rescale((_GUIDE_SIZE, _GUIDE_SIZE))
        guide = ops.split_channels(guide_window.crop(ops.resize_frames(frames, _GUIDE_SIZE)))
        luma_weights = frames[0].pixels.luma_weights
        offsets, luma_slopes = _apply_color_coefficients(ops, coefficients, guide, luma_weights)

        logits = ops.resize(logits, (max(width, _GUIDE_SIZE), max(height, _GUIDE_SIZE)))
        window = cells.rescale(get_size(logits[0]))
        refined = cells.resample(ops, coefficients[:, 4] + 1, window) * window.crop(logits)
        refined += guide_window.resample(ops, offsets, window)

        # The floor lets a boundary move inward, but keeps parts of low confidence and unusual color.
        guide_luma = sum((plane * weight for plane, weight in zip(guide, luma_weights, strict=False)), luma_weights[3])
        color_logits = refined + guide_window.resample(ops, luma_slopes * guide_luma, window)
        min_logits = -ops.dilate(-window.crop(logits), _MAX_EROSION)
        refined += ops.rectify(min_logits - color_logits)

        # No luma value can raise the remaining pixels above 0.
        max_logits = refined + guide_window.resample(ops, ops.rectify(luma_slopes) * 255, window)
        luma, pixel_count = ops.get_luma(frames), ops.strip_pixel_count // len(frames)
        for strip in _split_into_strips(_find_visible_pixels(ops, max_logits), window, frame_size, pixel_count):
            strip_logits = guide_window.resample(ops, luma_slopes, strip) * strip.crop(luma)
            strip_logits += window.resample(ops, refined, strip)
            strip.crop(maps)[:] = ops.convert_to_maps(strip_logits, strip.box.size)
        return maps


def _find_visible_pixels(ops: DenseOps, logits: DenseArray) -> Mask:
    """Return the pixels that are above 0 in the 8-bit map of any frame."""
    return ops.download((logits > _MIN_VISIBLE_LOGIT).any(0))


def _compute_confidence(ops: DenseOps, cell_logits: DenseArray) -> DenseArray:
    """Return 0..1 by the largest logit within two cells. Without confident foreground, its colors are unknown."""
    return (ops.dilate(cell_logits, 2) / _UNCERTAIN_LOGIT - 1).clip(0, 1)


def _apply_color_coefficients(
    ops: DenseOps, coefficients: DenseArray, guide: list[DenseArray], luma_weights: list[float]
) -> tuple[DenseArray, DenseArray]:
    """Return offsets and slopes at the size of the RGB planes in `guide`: `offsets + slopes * luma` is in logits."""
    *color_slopes, offsets, _, detail_slopes = coefficients.swapaxes(0, 1) / 255
    luma_slopes, size = detail_slopes / sum(luma_weights[:3]), get_size(guide[0][0])
    # The luma detail is `luma` less the guide's luma, so the latter is folded into the color slopes.
    offsets = ops.resize(255 * (offsets - sum(color_slopes) / 2) - luma_slopes * luma_weights[3], size)
    for slopes, plane, weight in zip(color_slopes, guide, luma_weights, strict=False):
        offsets += ops.resize(slopes - weight * luma_slopes, size) * plane
    return offsets, ops.resize(luma_slopes, size)


def _split_into_strips(is_visible: Mask, window: _Window, frame_size: Size, pixel_count: int) -> Iterator[_Window]:
    """Yield frame windows of about `pixel_count` that cover `is_visible`, a mask of `window`, and its neighbors."""
    ((left, top, _, _), (width, height)), (frame_width, frame_height) = window, frame_size
    row_count = max(pixel_count * width * height // (frame_width * frame_height * is_visible.shape[1]), 1)
    margin = max(frame_width // width, frame_height // height) // 2 + 1
    for row in range(0, len(is_visible), row_count):
        if part := get_bounding_box(is_visible[row : row + row_count]):
            box = Box(left + part.left, top + row + part.top, left + part.right, top + row + part.bottom)
            yield _Window(box, window.grid_size).rescale(frame_size, margin)
