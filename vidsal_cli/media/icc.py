"""Conversion from an embedded ICC profile to sRGB."""

from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

from vidsal_cli.core.arrays import RgbImage

_MODES = {"RGB ": "RGB", "CMYK": "CMYK", "GRAY": "L"}


def convert_to_srgb(image: Image.Image, profile: bytes) -> RgbImage | None:
    """Return `image` (mode L, RGB or CMYK) as (height, width, 3) uint8 sRGB.

    Return None if `profile` is equivalent to sRGB, or if a viewer would ignore it as invalid or of another mode.
    """
    transform = _create_transform(profile, image.mode)
    return np.array(transform.apply(image)) if transform else None


@lru_cache(maxsize=8)
def _create_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(BytesIO(profile))
        if _MODES.get(source.profile.xcolor_space) != mode:
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ValueError, ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        # Most profiles are variants of sRGB, and applying one would cost more than decoding the image.
        grid = (np.indices((6, 6, 6)).reshape(3, 1, -1).transpose(1, 2, 0) * 51).astype(np.uint8)
        if np.abs(np.asarray(transform.apply(Image.fromarray(grid)), int) - grid).max() <= 1:
            return None
    return transform
