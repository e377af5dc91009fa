"""The frame, tinted in proportion to its saliency."""

from vidsal_cli.render import Renderer
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame

_TINT_COLOR = (255, 32, 96)
_MAX_OPACITY = 0.5


class OverlayRenderer(Renderer):
    def render_frame(self, result: SaliencyFrame) -> Pixels:
        return result.frame.output_pixels.blend_color(_TINT_COLOR, result.saliency_map, _MAX_OPACITY)
