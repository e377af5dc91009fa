"""The overlay, with the box and the id of each tracked object."""

import colorsys

import cv2

from vidsal_cli.render.overlay import OverlayRenderer
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame

_GOLDEN_RATIO_CONJUGATE = 0.618034
"""A hue step that keeps the colors of consecutive ids far apart."""
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def get_object_color(object_id: int) -> tuple[int, int, int]:
    """Return a light RGB color in 0..255 that depends only on `object_id`."""
    red, green, blue = colorsys.hsv_to_rgb(object_id * _GOLDEN_RATIO_CONJUGATE % 1, 0.6, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


class ObjectsRenderer(OverlayRenderer):
    needs_objects = True

    def render_frame(self, result: SaliencyFrame) -> Pixels:
        overlay = super().render_frame(result)
        image, (width, height) = overlay.array.copy(), overlay.size
        thickness = max(min(width, height) // 240, 1)
        font_scale = max(min(width, height) / 600, 0.45)
        for item in result.objects:
            left, top, right, bottom = item.box
            color, text = get_object_color(item.id), str(item.id)
            cv2.rectangle(image, (left, top), (right - 1, bottom - 1), color, thickness)
            (text_width, text_height), _ = cv2.getTextSize(text, _FONT, font_scale, thickness)
            margin = 3 * thickness
            label_width, label_height = text_width + 2 * margin, text_height + 2 * margin
            # Above the box, unless that is outside the frame.
            x, y = max(min(left, width - label_width), 0), max(top - label_height, 0)
            cv2.rectangle(image, (x, y, label_width, label_height), color, cv2.FILLED)
            origin = (x + margin, y + margin + text_height)
            cv2.putText(image, text, origin, _FONT, font_scale, (0, 0, 0), thickness, cv2.LINE_AA)
        return Pixels((image,))
