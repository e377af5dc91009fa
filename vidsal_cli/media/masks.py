"""Read ground-truth masks, in the encodings that data sets and annotation tools write, and grayscale maps.

| Encoding | Foreground |
|---|---|
| Grayscale with two levels, 0 and any other | The nonzero level |
| Grayscale instance ids, all below half of full scale | Every nonzero id |
| Grayscale opacity: antialiased, JPEG-compressed, or a matte | Above half of full scale |
| Color labels | Every color but black |
| Palette labels | Every index but the background's and the void index, 255 |
| An alpha channel that varies | The alpha channel, decoded as grayscale |

Any other file raises `VidsalError`, as a guess would give wrong scores without notice.
"""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from vidsal_cli.core.arrays import Array, Mask, Uint8Plane
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.limits import MAX_FRAME_PIXELS, FrameTooLargeError

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")
_VOID_INDEX = 255
"""Marks unlabeled pixels in DAVIS-2017 and PASCAL VOC. DAVIS's own evaluation code sets them to background."""
_MAX_LABEL_LEVELS = 16
"""A grayscale mask that reaches full scale with more levels than this is opacity."""
_MAX_COLOR_NOISE = 48
"""The largest channel value, or difference between channels, that is attributed to lossy compression."""


def read_mask(paths: Sequence[Path]) -> Mask:
    """Return the union of one frame's object masks as (height, width) bool."""
    return read_soft_mask(paths) > 127


def read_soft_mask(paths: Sequence[Path]) -> Uint8Plane:
    """Return the union of one frame's object masks as (height, width) uint8 opacity, 0 to 255.

    Labels give 0 or 255. Mattes and antialiased edges keep their fractional values.
    """
    planes = [_decode_mask(path) for path in paths]
    for path, plane in zip(paths, planes, strict=True):
        if plane.shape != planes[0].shape:
            sizes = [f"{width}×{height}" for height, width in (plane.shape, planes[0].shape)]
            raise VidsalError(f"{path} is {sizes[0]}, but {paths[0]}, a mask of the same frame, is {sizes[1]}")
    return reduce(np.maximum, planes)


def read_gray_image(path: Path) -> Uint8Plane:
    """Return the luma as (height, width) uint8, with no label decoding. 16-bit and 0..1 float values are rescaled.

    See `convert_rgba_to_map` for an image with transparency.
    """
    image, _ = _load_image(path)
    if image.mode.startswith(("I", "F")):
        return cv2.convertScaleAbs(
            np.asarray(image, np.float32).clip(min=0), alpha=255 if image.mode == "F" else 1 / 257
        )
    if image.has_transparency_data:
        return convert_rgba_to_map(cv2.split(np.asarray(image.convert("RGBA"))))
    return np.array(image if image.mode == "L" else image.convert("L"))


def convert_rgba_to_map(planes: Sequence[Uint8Plane]) -> Uint8Plane:
    """Return the map in red, green, blue and straight alpha planes.

    Gray is composited over black, so erased pixels are background. A cutout in color or in black stands for its alpha.
    """
    *colors, alpha = planes
    gray = cv2.cvtColor(cv2.merge(colors), cv2.COLOR_RGB2GRAY)
    if alpha.min() == 255:
        return gray
    brightest, darkest = (reduce(function, colors) * (alpha > 0) for function in (cv2.max, cv2.min))
    is_cutout = not brightest.any() or (brightest - darkest).max() > _MAX_COLOR_NOISE
    return alpha if is_cutout else cv2.multiply(gray, alpha, scale=1 / 255)


def _create_ambiguity_error(path: Path, reason: str) -> VidsalError:
    return VidsalError(f"{path}: ambiguous mask: {reason}; save it as a PNG with background 0 and foreground 255")


def _load_image(path: Path) -> tuple[Image.Image, bool]:
    """Return the image in display orientation, and whether its file is a JPEG."""
    with path.open("rb") as file:
        try:
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_FRAME_PIXELS:
                raise FrameTooLargeError(path)
            ImageOps.exif_transpose(image, in_place=True)
        except Image.DecompressionBombError as error:
            raise FrameTooLargeError(path) from error
        except (OSError, SyntaxError, ValueError) as error:
            raise VidsalError(f"{path}: corrupt, or not an image") from error
    return image, image.format == "JPEG"


def _decode_mask(path: Path) -> Uint8Plane:
    image, is_lossy = _load_image(path)
    if image.mode.startswith(("I", "F")):
        return _decode_gray(path, _convert_to_levels(np.asarray(image)), is_lossy)
    if image.mode in ("1", "L"):
        return _decode_gray(path, np.array(image.convert("L")), is_lossy)
    if image.mode == "P" and (labels := _decode_palette_labels(image)) is not None:
        return labels
    *colors, alpha = cv2.split(np.asarray(image.convert("RGBA")))
    if image.format == "PNG" and not any(plane.any() for plane in colors):
        # Pillow keeps only the high byte of 16-bit colors, which is 0 for small ids.
        deep_pixels = np.atleast_3d(np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)))
        colors = [deep_pixels[..., :3].max(2).astype(np.uint8)] * 3
    brightest, darkest = reduce(cv2.max, colors), reduce(cv2.min, colors)
    if alpha.min() < alpha.max():
        visible_levels = np.unique(brightest[alpha == alpha.max()])
        if len(visible_levels) == 2 and visible_levels[0] == 0:
            raise _create_ambiguity_error(path, "its colors and its alpha channel hold different masks")
        return _decode_gray(path, alpha, is_lossy)
    if not alpha.any():
        if brightest.min() < brightest.max():
            raise _create_ambiguity_error(path, "its alpha channel is 0 everywhere, but its colors vary")
        return alpha
    chroma = (brightest - darkest).max()
    if chroma == 0 or (chroma <= _MAX_COLOR_NOISE and darkest.max() > 255 - _MAX_COLOR_NOISE):
        return _decode_gray(path, colors[1], is_lossy)
    return _decode_colors(path, brightest, is_lossy)


def _convert_to_levels(values: Array) -> Array:
    """Convert 16-bit, 32-bit or float values to uint16 or, if they fit, uint8. Floats in 0..1 become 0..255."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
        values = np.rint(values * 255 if values.max() <= 1 else values)
    return values.clip(0, 65535).astype(np.uint8 if values.max() <= 255 else np.uint16)


def _decode_palette_labels(image: Image.Image) -> Uint8Plane | None:
    """Return None where the palette only compresses a grayscale or transparent image, whose colors are the mask."""
    indices = np.asarray(image)
    palette = np.zeros((256, 3), np.uint8)
    entries = np.reshape(image.getpalette() or [], (-1, 3))
    palette[: len(entries)] = entries
    used = np.flatnonzero(_count_levels(indices))
    is_black = ~palette.any(1)
    if is_black.all() and not image.has_transparency_data:
        return _convert_to_opacity(indices > 0)
    if (np.ptp(palette[used], axis=1) == 0).all() or image.info.get("transparency", 0) != 0:
        return None
    # An optimizer reorders the palette, so black, where it is used, identifies the background better than index 0.
    is_background = is_black if is_black[used].any() and not is_black[0] else np.arange(256) == 0
    return _convert_to_opacity(~is_background[indices] & (indices != _VOID_INDEX))


def _decode_colors(path: Path, brightest: Uint8Plane, is_lossy: bool) -> Uint8Plane:
    """Decode color labels on black, given each pixel's largest channel."""
    if brightest.min() > (_MAX_COLOR_NOISE if is_lossy else 0):
        raise _create_ambiguity_error(path, "it has colors but no black, so the background color is unknown")
    if not is_lossy and np.count_nonzero(_count_levels(brightest)) <= _MAX_LABEL_LEVELS:
        return _convert_to_opacity(brightest > 0)
    # Antialiased or compressed: each pixel's opacity is relative to the nearest object's own color.
    local_peak = cv2.dilate(brightest, np.ones((5, 5), np.uint8))
    opacity = cv2.divide(brightest, local_peak, scale=255) * (local_peak > _MAX_COLOR_NOISE)
    return opacity if is_lossy else opacity | _convert_to_opacity(_find_uniform_pixels(brightest) & (brightest > 0))


def _decode_gray(path: Path, values: Array, is_lossy: bool) -> Uint8Plane:
    """Decode a uint8 or uint16 plane."""
    levels = np.flatnonzero(_count_levels(values))
    full_scale = np.iinfo(values.dtype).max
    lowest, highest, half_scale = levels[0], levels[-1], full_scale // 2
    if highest == 0 or (not is_lossy and len(levels) <= 2 and lowest == 0):
        return _convert_to_opacity(values > 0)
    if highest <= half_scale:
        if is_lossy:
            raise _create_ambiguity_error(path, f"its values end at {highest}, and JPEG does not preserve instance ids")
        if lowest > 0 and len(levels) > 1:
            raise _create_ambiguity_error(path, f"its ids are {lowest} to {highest}, so the background id is unknown")
        if len(levels) > _MAX_LABEL_LEVELS and not _is_piecewise_constant(values, values > 0):
            raise _create_ambiguity_error(path, f"values 0 to {highest} may be instance ids or a faint matte")
        return _convert_to_opacity(values > 0)
    may_be_labels = not is_lossy and lowest == 0 and (len(levels) <= _MAX_LABEL_LEVELS or highest < 0.9 * full_scale)
    if may_be_labels and _is_piecewise_constant(values, (values > 0) & (values <= half_scale)):
        raise _create_ambiguity_error(path, f"regions of {levels[1]} beside {highest} may be objects or background")
    return values if full_scale == 255 else cv2.convertScaleAbs(values, alpha=1 / 257)


def _count_levels(values: Array) -> Array:
    level_count = np.iinfo(values.dtype).max + 1
    return cv2.calcHist([values], [0], None, [level_count], [0, level_count]).ravel()


def _find_uniform_pixels(values: Array) -> Mask:
    """Return the pixels that equal all eight neighbors."""
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0


def _is_piecewise_constant(values: Array, region: Mask) -> bool:
    """Whether most of `region` is uniform, as labels are and as antialiased edges and noise are not."""
    return bool(2 * np.count_nonzero(_find_uniform_pixels(values) & region) > np.count_nonzero(region))


def _convert_to_opacity(mask: Mask) -> Uint8Plane:
    return mask * np.uint8(255)
