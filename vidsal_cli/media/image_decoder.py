"""Decoding image files to upright sRGB, with Pillow."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from vidsal_cli.core.arrays import Array
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.limits import FrameTooLargeError, validate_frame_size
from vidsal_cli.media.icc import convert_to_srgb
from vidsal_cli.media.orientation import Orientation
from vidsal_cli.structures.color import BT709, SRGB, ColorMetadata, convert_rgb, quantize_to_uint16

# Other Pillow plugins stay off: that for EPS, for example, runs Ghostscript.
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF")
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, KeyError, IndexError)
_HEADER_BYTES = 1 << 16
_COLOR_CODES = re.compile(rb"colrnclx\0(.)\0(.)|\0\0\0\x04cICP(.)(.)", re.DOTALL)
"""The H.273 primaries and transfer of an AVIF or PNG file, which Pillow does not report."""
_TIFF_REDUCED_RESOLUTION_FLAG = 1
_JPEG_DATA_LOSS = re.compile(r"Premature end|Corrupt JPEG data: (?!\d extraneous)")
"""libjpeg's warnings of lost data. Some cameras pad their files with a few extraneous bytes."""

# Pillow warns of malformed EXIF data, which is ignored, and of sizes that `validate_frame_size` rejects anyway.
warnings.filterwarnings("ignore", module=r"PIL\.", category=UserWarning)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class DecodedImage:
    rgb: Array
    """(height, width, 3) upright sRGB with straight colors: uint8, or uint16 from FFmpeg and for deep gray."""
    alpha: Array | None
    """(height, width) uint8; None if the image is opaque."""
    is_corrupt: bool = False
    """Whether part of it is missing."""


def decode_image(path: Path, check_jpeg: bool = False) -> DecodedImage:
    """Decode the primary image of a file, by its content. Raise `VidsalError` if no pixel can be decoded.

    `check_jpeg` detects corrupt JPEG data, the warnings of which Pillow discards.
    """
    data = path.read_bytes()
    with _translate_errors(path):
        try:
            image = _open_with_pillow(data)
        except UnidentifiedImageError:
            from vidsal_cli.media.deep_images import decode_deep_image

            return DecodedImage(*decode_deep_image(data, path))
        return _convert_pillow_image(image, path, data, check_jpeg)


def list_tiff_pages(path: Path) -> list[int]:
    """Return the indices of a TIFF file's full-resolution pages: `[0]` for any other file.

    A page whose directory is unreadable is the last one listed, so that decoding it reports the loss.
    """
    pages, index = [], 0
    try:
        with Image.open(path, formats=["TIFF"]) as image:
            while True:
                if not image.getexif().get(ExifTags.Base.NewSubfileType, 0) & _TIFF_REDUCED_RESOLUTION_FLAG:
                    pages.append(index)
                index += 1
                image.seek(index)
    except EOFError:
        return pages or [0]
    except (*_PILLOW_ERRORS, Image.DecompressionBombError):
        return [*pages, index]


def decode_tiff_page(image: Image.Image, index: int, path: Path) -> DecodedImage:
    """Decode page `index` of the open TIFF file `image`, like `decode_image`."""
    with _translate_errors(path):
        image.seek(index)
        return _convert_pillow_image(image, path, b"", check_jpeg=False)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise FrameTooLargeError(path) from error
    except _PILLOW_ERRORS as error:
        raise VidsalError(f"{path}: corrupt, or not an image") from error


def _open_with_pillow(data: bytes) -> Image.Image:
    if data[4:8] != b"ftyp" or b"avif" in data[8 : int.from_bytes(data[:4])]:
        return Image.open(BytesIO(data), formats=_PILLOW_FORMATS)
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return Image.open(BytesIO(data), formats=["HEIF"])


def _convert_pillow_image(image: Image.Image, path: Path, data: bytes, check_jpeg: bool) -> DecodedImage:
    validate_frame_size(image.size, path)
    is_checked = check_jpeg and image.format in ("JPEG", "MPO")
    rgb, is_corrupt = _decode_jpeg(data) if is_checked else (None, False)
    if rgb is None or image.mode != "RGB":
        is_corrupt |= not _load_pixels(image)
        rgb = None
    # After loading, as Pillow then has applied and removed the orientation of a TIFF file.
    orientation, alpha = _get_orientation(image), None
    profile, tags = image.info.get("icc_profile"), _get_color_tags(image, data)
    if rgb is not None:
        image = Image.fromarray(rgb) if profile else image
    elif image.mode.startswith(("I", "F")):
        (rgb, alpha), profile = _convert_deep_gray(image), None
    else:
        if image.has_transparency_data:
            alpha = np.array(image.convert("RGBA").getchannel("A"))
        mode = "L" if image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" else "RGB"
        image = image if image.mode == mode else image.convert(mode)
        rgb = np.array(image if mode == "RGB" else image.convert("RGB"))
    if not profile:
        rgb = convert_rgb(rgb, tags, BT709, rgb.dtype)
    elif (converted := convert_to_srgb(image, profile)) is not None:
        rgb = converted
    alpha = orientation.apply(alpha) if alpha is not None and alpha.min() < 255 else None
    return DecodedImage(orientation.apply(rgb), alpha, is_corrupt)


def _decode_jpeg(data: bytes) -> tuple[Array | None, bool]:
    """Return RGB, or None if libjpeg-turbo warns or fails, and whether it reports lost data."""
    import simplejpeg

    try:
        return simplejpeg.decode_jpeg(data, strict=True), False
    except ValueError as error:
        return None, bool(_JPEG_DATA_LOSS.search(str(error)))


def _load_pixels(image: Image.Image) -> bool:
    """Return whether all were decoded. If only some were, the rest stay zero; if none, raise."""
    # After an error, Pillow keeps a buffer only if it was allocated before loading.
    if is_incremental := image.format in ("JPEG", "MPO", "PNG", "BMP"):
        image.im = Image.new(image.mode, image.size).im
    try:
        image.load()
    except _PILLOW_ERRORS:
        if not is_incremental or not image.im.getbbox(False):
            raise
        image.tile = []  # type: ignore[attr-defined]
        return False
    return True


def _get_orientation(image: Image.Image) -> Orientation:
    try:
        return Orientation.from_exif(image.getexif().get(ExifTags.Base.Orientation))
    except _PILLOW_ERRORS:
        return Orientation()


def _get_color_tags(image: Image.Image, data: bytes) -> ColorMetadata:
    if profile := image.info.get("nclx_profile"):
        return ColorMetadata.from_codes(0, profile["color_primaries"], profile["transfer_characteristics"])
    if image.format in ("AVIF", "PNG") and (match := _COLOR_CODES.search(data, 0, _HEADER_BYTES)):
        return ColorMetadata.from_codes(0, *b"".join(filter(None, match.groups())))
    return SRGB


def _convert_deep_gray(image: Image.Image) -> tuple[Array, Array | None]:
    """Pillow's own conversions clip these modes at 255."""
    values = np.asarray(image)
    tags = image.getexif() if image.format == "TIFF" else Image.Exif()  # EXIF elsewhere does not describe the samples
    if image.mode == "I" and np.max(tags.get(ExifTags.Base.SampleFormat, 1)) == 1:
        values = values.view(np.uint32)  # Pillow's mode is signed, whatever the file's format
    bit_count = tags.get(ExifTags.Base.BitsPerSample, 16)
    white = 1 if image.mode == "F" else 2 ** int(np.max(bit_count)) - 1
    gray = quantize_to_uint16(values / white)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # WhiteIsZero, which Pillow applies only up to 8 bits
        gray = 65535 - gray
    key = image.info.get("transparency")
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB), None if key is None else (values != key).astype(np.uint8) * 255
