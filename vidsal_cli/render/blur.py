"""The background blurred, and the foreground sharp."""

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array
from vidsal_cli.ops.image import Size, get_size, resize
from vidsal_cli.render import Renderer
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame

_SHARPNESS_TABLE = np.interp(np.arange(256), (48, 128), (0, 255)).round().astype(np.uint8)
"""By saliency level. Every pixel with a foreground probability above 0.5 stays fully sharp."""
_MIN_DOWNSAMPLED_SIGMA = 1.5


class BlurRenderer(Renderer):
    def render_frame(self, result: SaliencyFrame) -> Pixels:
        """The blur is a normalized convolution of the background alone, as foreground colors would form a halo."""
        source, sharpness = result.frame.output_pixels, cv2.LUT(result.saliency_map, _SHARPNESS_TABLE)
        sigma = self.config.blur / 100 * min(source.size)
        # Halving is the fastest way to downsample, and one grid serves luma and chroma.
        step = 1 << max(int(sigma / _MIN_DOWNSAMPLED_SIGMA).bit_length() - 1, 0)
        size: Size = max(source.size[0] // step, 1), max(source.size[1] // step, 1)
        weight = np.square(np.square(1 - resize(sharpness, size) * np.float32(1 / 255))) + 1e-4
        normalization = 1 / cv2.GaussianBlur(weight, (0, 0), sigma / step)
        if not source.is_yuv:
            weight, normalization = cv2.merge([weight] * 3), cv2.merge([normalization] * 3)

        def blur_plane(plane: Array) -> Array:
            weighted = cv2.GaussianBlur(resize(plane, size) * weight, (0, 0), sigma / step)
            return resize((weighted * normalization + 0.5).astype(plane.dtype), get_size(plane))

        blurred = Pixels(tuple(map(blur_plane, source.planes)), source.tags)
        if box := source.get_aligned_box(sharpness):
            blurred.blend_in_place(source.crop(box), sharpness[box.slices], box)
        return blurred
