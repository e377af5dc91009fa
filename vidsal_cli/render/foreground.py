"""The foreground layer of a frame: its alpha, and its colors with the background's contribution removed."""

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, RgbImage, Uint8Plane
from vidsal_cli.ops.boxes import Box
from vidsal_cli.ops.image import rescale_points, resize, warp
from vidsal_cli.structures.color import convert_bit_depth, get_yuv_to_rgb_matrix
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.pixels import UINT8, UINT16, Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame

_MODEL_SIZE = 160
_WINDOW_SIZE = 11
"""In pixels of the `_MODEL_SIZE` square."""
_COLOR_NOISE = 40.0
"""In 8-bit RGB levels. Local colors that are closer than this say little about a pixel's mixture."""
_POINTS_PER_ROW = 1024
_MAX_TRANSPARENT_LEVEL = 4
"""A map's floor is a level or two above zero, which would leave a trace of the whole background in the output."""
_MIN_OPAQUE_LEVEL = 250
_ALPHA_TABLE = np.interp(np.arange(256), (_MAX_TRANSPARENT_LEVEL, _MIN_OPAQUE_LEVEL), (0, 255)).round().astype(np.uint8)


def compute_alpha(result: SaliencyFrame) -> Uint8Plane:
    """Return (height, width) opacity in 0..255: the saliency map, limited by the source's own alpha."""
    alpha = cv2.LUT(result.saliency_map, _ALPHA_TABLE)
    return alpha if result.frame.alpha is None else cv2.min(alpha, result.frame.alpha)


def estimate_foreground(result: SaliencyFrame, box: Box, as_rgb: bool = False) -> Pixels:
    """Return a copy of the aligned `box` of the frame, in the output's depth and, unless `as_rgb`, its layout.

    Where the map is neither 0 nor opaque, a pixel mixes the local foreground and background colors. Its projection on
    the line between the two gives the background's fraction, which is replaced by foreground.
    """
    frame = result.frame
    source = frame.high_depth_pixels or frame.pixels
    region = source.crop(box)
    region = Pixels((region.resize_to_rgb(box.size),), source.tags) if as_rgb and source.is_yuv else region.copy()
    is_mixed = cv2.inRange(result.saliency_map[box.slices], _MAX_TRANSPARENT_LEVEL + 1, _MIN_OPAQUE_LEVEL - 1)
    if (points := cv2.findNonZero(is_mixed)) is None:
        return region
    # `warp` samples at an image of points, with at most 32,767 rows and columns. The padding repeats points.
    row_length = max(_POINTS_PER_ROW, len(points) >> 14)
    points = np.resize(points, (-(-len(points) // row_length), row_length, 2))
    columns, rows = cv2.split(points)
    model_points = rescale_points(np.add(points, box[:2], dtype=np.float32), source.size, (_MODEL_SIZE, _MODEL_SIZE))
    fields = _fit_local_colors(frame, result.saliency_map, _get_rgb_matrix(region))
    (*slopes, background_fraction), shifts = (cv2.split(warp(field, model_points)) for field in fields)

    indices = [rows.astype(np.intp) * box.size[0] + columns]
    if region.is_yuv:
        indices += [((rows >> 1) * region.planes[1].shape[1] + (columns >> 1)).astype(np.intp)] * 2
        planes = [plane.reshape(-1) for plane in region.planes]
    else:
        indices = [3 * indices[0] + channel for channel in range(3)]
        planes = [region.planes[0].reshape(-1)] * 3
    samples = [plane.take(index).astype(np.float32) for plane, index in zip(planes, indices, strict=True)]
    for slope, sample in zip(slopes, samples, strict=True):
        background_fraction += slope * sample
    background_fraction = background_fraction.clip(0, 1)
    max_value = 1023 if region.is_yuv and region.dtype == UINT16 else np.iinfo(region.dtype).max
    for plane, index, sample, shift in zip(planes, indices, samples, shifts, strict=True):
        plane[index] = (sample + background_fraction * shift + 0.5).clip(0, max_value).astype(plane.dtype)
    return region


def _get_rgb_matrix(pixels: Pixels) -> Array:
    """Return the 3×4 affine map from the samples of `pixels` to RGB in 0..255."""
    is_high_depth = pixels.dtype == UINT16
    matrix = get_yuv_to_rgb_matrix(pixels.tags.matrix, is_high_depth) if pixels.is_yuv else np.eye(3, 4)
    return matrix / 257 if is_high_depth else matrix


def _fit_local_colors(frame: Frame, saliency_map: Uint8Plane, to_rgb: Array) -> tuple[Array, Array]:
    """Return two `_MODEL_SIZE` square float32 fields, for samples that the 3×4 affine map `to_rgb` converts to RGB.

    The dot product of the first with three samples and 1 is the background's fraction. The second is the foreground's
    samples minus the background's, and fades to zero away from the boundary.
    """
    size = _MODEL_SIZE, _MODEL_SIZE
    high_depth = frame.high_depth_pixels
    image: RgbImage = (
        convert_bit_depth(high_depth.resize_to_rgb(size), UINT8) if high_depth else frame.get_resized_rgb(_MODEL_SIZE)
    )
    colors = np.array(cv2.split(image), np.float32)
    probability = resize(saliency_map, size) * np.float32(1 / 255)
    foreground, foreground_weight = _compute_local_mean(colors, probability)
    background, background_weight = _compute_local_mean(colors, 1 - probability)
    difference = foreground - background
    contrast = difference * (np.minimum(foreground_weight, background_weight) * 20 - 0.1).clip(0, 1)
    rgb_slopes = -contrast / (np.square(difference).sum(0) + _COLOR_NOISE**2)
    projection = np.einsum("ci,cyx->iyx", to_rgb.astype(np.float32), rgb_slopes)
    projection[3] += 0.5 - (rgb_slopes * (foreground + background)).sum(0) / 2
    shifts = np.einsum("ic,cyx->iyx", np.linalg.inv(to_rgb[:, :3]).astype(np.float32), contrast)
    return cv2.merge(list(projection)), cv2.merge(list(shifts))


def _compute_local_mean(colors: Array, probability: Array) -> tuple[Array, Array]:
    """Return the window mean of (3, height, width) `colors`, weighted toward confident pixels, and the mean weight."""
    weight = np.square(np.square(probability)) + 1e-6
    mean_weight, *sums = (cv2.blur(plane, (_WINDOW_SIZE, _WINDOW_SIZE)) for plane in (weight, *(colors * weight)))
    return np.divide(sums, mean_weight), mean_weight
