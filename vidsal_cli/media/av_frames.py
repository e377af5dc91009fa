"""Conversion between PyAV's video frames and NumPy planes."""

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from vidsal_cli.core.arrays import Array
from vidsal_cli.media.probe import UNSPECIFIED_COLOR_CODE, VideoInfo
from vidsal_cli.ops.image import Size
from vidsal_cli.structures.color import MATRIX_CODES, PRIMARIES_CODES, TRANSFER_CODES, ColorMetadata
from vidsal_cli.structures.pixels import UINT16, Pixels

_SCALER_COLORSPACES = {"bt709": Colorspace.ITU709, "bt2020nc": Colorspace.BT2020}
_PACKED_FORMATS: dict[tuple[int, ...], tuple[str, str]] = {
    (): ("gray", "gray16le"),
    (3,): ("rgb24", "rgb48le"),
    (4,): ("rgba", "rgba64le"),
}


def get_color_range(pixel_format: str) -> ColorRange:
    """Gray is full range, and YUV is limited range."""
    return ColorRange.JPEG if pixel_format == "gray" else ColorRange.MPEG


def get_plane_views(frame: av.VideoFrame) -> list[Array]:
    """Return (height, width) views of the planes of a planar YUV or gray frame: uint8, or uint16 above 8 bits."""
    dtype = np.dtype(np.uint16 if frame.format.components[0].bits > 8 else np.uint8)
    return [
        np.ndarray((plane.height, plane.width), dtype, plane, strides=(plane.line_size, dtype.itemsize))
        for plane in frame.planes
    ]


class FrameConverter:
    """Changes pixel format, size, matrix and range with one cached scaler. It is not thread-safe."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def extract_planes(self, frame: av.VideoFrame, info: VideoInfo, pixel_format: str) -> list[Array]:
        """Return a decoded frame's planes in `pixel_format`: contiguous, read-only, upright and at the display size."""
        if any(info.crop_margins):
            frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = info.crop_margins
            frame.apply_cropping(unaligned=True)
        if frame.colorspace == UNSPECIFIED_COLOR_CODE:
            frame.colorspace = info.matrix_code
        views = get_plane_views(self._reformat(frame, info.scaled_size, pixel_format, info.tags.matrix))
        planes = [
            info.orientation.apply(view) if any(info.orientation) else np.ascontiguousarray(view) for view in views
        ]
        for plane in planes:
            plane.flags.writeable = False  # it may be the decoder's reference for later frames
        return planes

    def create_frame(self, pixels: Pixels, pixel_format: str, tags: ColorMetadata) -> av.VideoFrame:
        """Return a frame for an encoder. `pixels` must have the RGB space of `tags`."""
        is_high_depth = pixels.dtype == UINT16
        if pixels.is_yuv:
            frame = av.VideoFrame(*pixels.size, "yuv420p10le" if is_high_depth else "yuv420p")
            for view, plane in zip(get_plane_views(frame), pixels.planes, strict=True):
                view[:] = plane
        else:
            source_format = _PACKED_FORMATS[pixels.planes[0].shape[2:]][is_high_depth]
            frame = av.VideoFrame.from_ndarray(pixels.planes[0], source_format)
        frame.colorspace = MATRIX_CODES[pixels.tags.matrix]
        frame.color_range = ColorRange.MPEG if pixels.is_yuv else ColorRange.JPEG
        frame = self._reformat(frame, pixels.size, pixel_format, tags.matrix)
        frame.colorspace, frame.color_range = MATRIX_CODES[tags.matrix], get_color_range(pixel_format)
        frame.color_primaries, frame.color_trc = PRIMARIES_CODES[tags.primaries], TRANSFER_CODES[tags.transfer]
        return frame

    def _reformat(self, frame: av.VideoFrame, size: Size, pixel_format: str, matrix: str) -> av.VideoFrame:
        color_range = get_color_range(pixel_format)
        has_target_levels = frame.colorspace == MATRIX_CODES[matrix] and frame.color_range in (0, color_range)
        if has_target_levels and (frame.format.name, frame.width, frame.height) == (pixel_format, *size):
            return frame
        if pixel_format == "gray" and not frame.format.is_rgb:
            # The scaler labels gray as BT.601, and would convert luma from any other matrix through RGB.
            matrix = "smpte170m"
            frame.colorspace = MATRIX_CODES[matrix]
        # A change between two YUV matrices passes through RGB, where the default rounding loses several levels.
        changes_matrix = not frame.format.is_rgb and frame.colorspace != MATRIX_CODES[matrix]
        accuracy = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT if changes_matrix else 0
        # The scaler rejects some of these tags, and needs neither.
        frame.color_primaries = frame.color_trc = UNSPECIFIED_COLOR_CODE
        return self._reformatter.reformat(
            frame,
            *size,
            pixel_format,
            dst_colorspace=_SCALER_COLORSPACES.get(matrix, Colorspace.ITU601),
            dst_color_range=color_range,
            interpolation=Interpolation.BICUBIC | accuracy,
        )
