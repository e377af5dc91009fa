"""Reading and encoding single images."""

from pathlib import Path

import cv2

from vidsal_cli.core.arrays import Array, RgbImage, Uint8Plane
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.structures.color import convert_bit_depth
from vidsal_cli.structures.pixels import UINT8


def read_image(path: Path) -> tuple[RgbImage, Uint8Plane | None]:
    """Return upright (height, width, 3) uint8 sRGB, and (height, width) uint8 straight alpha unless it is opaque.

    Raise `VidsalError` if the file is truncated or cannot be decoded.
    """
    from vidsal_cli.media.image_decoder import decode_image  # A video job needs no Pillow.

    image = decode_image(path)
    if image.is_corrupt:
        raise VidsalError(f"{path}: truncated or corrupt")
    return convert_bit_depth(image.rgb, UINT8), image.alpha


def encode_image(image: Array, suffix: str = ".png") -> bytes:
    """Encode a gray, RGB or RGBA uint8 array in the format of the file suffix."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGBA2BGRA if image.shape[2] == 4 else cv2.COLOR_RGB2BGR)
    # A map is mostly flat. Without PNG's prediction filter it is 10% larger, and decodes three times as fast.
    is_png_map = image.ndim == 2 and suffix == ".png"
    options = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE] if is_png_map else []
    is_encoded, data = cv2.imencode(suffix, image, options)
    if not is_encoded:
        raise VidsalError(f"an image of {image.shape[1]}×{image.shape[0]} pixels cannot be stored as {suffix}")
    return data.tobytes()
