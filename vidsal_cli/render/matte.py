"""The saliency map alone."""

import cv2

from vidsal_cli.render import Renderer
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame


class MapRenderer(Renderer):
    def render_frame(self, result: SaliencyFrame) -> Pixels:
        return Pixels((result.saliency_map,))


class MaskRenderer(Renderer):
    def render_frame(self, result: SaliencyFrame) -> Pixels:
        return Pixels((cv2.threshold(result.saliency_map, 127, 255, cv2.THRESH_BINARY)[1],))
