"""The foreground alone, with straight alpha."""

import cv2
import numpy as np

from vidsal_cli.render import Renderer
from vidsal_cli.render.foreground import compute_alpha, estimate_foreground
from vidsal_cli.structures.color import convert_bit_depth
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame


class CutoutRenderer(Renderer):
    def render_frame(self, result: SaliencyFrame) -> Pixels:
        """Return RGBA. Transparent pixels are black, so that the background cannot be recovered."""
        source, alpha = result.frame.high_depth_pixels or result.frame.pixels, compute_alpha(result)
        rgba = np.zeros((*alpha.shape, 4), source.dtype)
        if box := source.get_aligned_box(alpha):
            (rgb,), alpha = estimate_foreground(result, box, as_rgb=True).planes, alpha[box.slices]
            cv2.copyTo(cv2.merge([rgb, convert_bit_depth(alpha, source.dtype)]), alpha, rgba[box.slices])
        return Pixels((rgba,), source.tags)
