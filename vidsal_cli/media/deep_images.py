"""Decoding the images that Pillow cannot with FFmpeg: EXR, DPX, and TIFF with float RGB or 16-bit gray and alpha."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from PIL import TiffImagePlugin

from vidsal_cli.core.arrays import Array, Uint8Plane
from vidsal_cli.core.limits import MAX_FRAME_PIXELS, FrameTooLargeError
from vidsal_cli.media.av_log import capture_log, find_data_loss
from vidsal_cli.media.truncation import is_exr_truncated
from vidsal_cli.structures.color import SRGB, convert_bit_depth, encode_linear_light, quantize_to_uint16
from vidsal_cli.structures.pixels import UINT8, UINT16

_DECODERS_BY_SIGNATURE = {b"v/1\x01": "exr", b"SDPX": "dpx", b"XPDS": "dpx", b"II*\0": "tiff", b"MM\0*": "tiff"}
_TIFF_FLOAT_FORMAT = 3


def decode_deep_image(data: bytes, path: Path) -> tuple[Array, Uint8Plane | None, bool]:
    """Return (height, width, 3) uint16 sRGB, uint8 alpha unless it is opaque, and whether data was lost.

    Raise `ValueError` if `data`, the content of `path`, cannot be decoded.
    """
    if not (name := _DECODERS_BY_SIGNATURE.get(data[:4])):
        raise ValueError("unknown image signature")
    tags = _read_tiff_tags(data) if name == "tiff" else {}
    if TiffImagePlugin.TILEWIDTH in tags:
        raise ValueError("FFmpeg decodes a tiled TIFF as black")
    decoder = av.CodecContext.create(name, "r")
    decoder.options, decoder.thread_count = {"max_pixels": str(MAX_FRAME_PIXELS)}, 1
    with capture_log() as log:
        try:
            (frame,) = cast(list[av.VideoFrame], decoder.decode(av.Packet(data)))
        except av.FFmpegError as error:
            raise FrameTooLargeError(path) if "max pixel count" in str(log) else ValueError(error) from error
    # FFmpeg labels the samples of a half-float TIFF as 16-bit integers.
    is_float_tiff = _TIFF_FLOAT_FORMAT in tags.get(TiffImagePlugin.SAMPLEFORMAT, ())
    if is_float_tiff or "f16" in frame.format.name or "f32" in frame.format.name:
        rgb, alpha = _convert_floats(frame, is_exr=name == "exr")
    else:
        rgba = frame.to_ndarray(format="rgba64le")
        rgb, alpha = np.ascontiguousarray(rgba[..., :3]), rgba[..., 3]
    alpha = convert_bit_depth(alpha, UINT8)
    is_corrupt = bool(find_data_loss(log)) or (name == "exr" and is_exr_truncated(data))
    return rgb, alpha if alpha.min() < 255 else None, is_corrupt


def _read_tiff_tags(data: bytes) -> Mapping[int, Any]:
    directory, file = TiffImagePlugin.ImageFileDirectory_v2(data[:8].ljust(8, b"\0")), BytesIO(data)
    file.seek(directory.next)
    directory.load(file)
    return directory


def _convert_floats(frame: av.VideoFrame, is_exr: bool) -> tuple[Array, Array]:
    """The planes are read directly, as FFmpeg's scaler would quantize linear light and clip it before division."""
    components, channels = frame.format.components, []
    dtype = np.dtype(f"{'>' if frame.format.is_big_endian else '<'}f{components[0].bits // 8}")
    step = 1 if frame.format.is_planar else len(components)
    for index, component in enumerate(components):
        plane, offset = frame.planes[component.plane], index % step * dtype.itemsize
        strides = plane.line_size, step * dtype.itemsize
        channels.append(np.ndarray((frame.height, frame.width), dtype, plane, offset, strides).astype(np.float32))
    alpha = channels.pop() if components[-1].is_alpha else np.ones_like(channels[0])
    rgb = np.nan_to_num(np.dstack(channels * (3 // len(channels))))
    if not is_exr:
        return quantize_to_uint16(rgb), quantize_to_uint16(alpha)
    # EXR stores linear light with premultiplied alpha.
    np.divide(rgb, alpha[..., None], out=rgb, where=alpha[..., None] > 0)
    return encode_linear_light(rgb.clip(0, 1), SRGB.transfer, UINT16), quantize_to_uint16(alpha)
