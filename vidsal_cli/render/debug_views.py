"""A frame and its intermediate maps, tiled."""

import math

import cv2
import numpy as np

from vidsal_cli.core.arrays import RgbImage
from vidsal_cli.ops.image import Size
from vidsal_cli.render import Renderer
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame

_MAX_TILE_LENGTH = 384
_CAPTION_HEIGHT = 24


class PanelsRenderer(Renderer):
    """The frame, the flow image and the saliency map in one row, each at the frame's size."""

    needs_intermediate_maps = True

    def render_frame(self, result: SaliencyFrame) -> Pixels:
        source = result.frame.display_pixels
        panels = (source, Pixels((result.intermediate_maps["OP"],)), Pixels((result.saliency_map,)))
        return Pixels((cv2.hconcat([panel.resize_to_rgb(source.size) for panel in panels]),), source.tags)


class StagesRenderer(Renderer):
    """Every intermediate map of the model, from the frame (F) to the saliency map (S), captioned, in two rows."""

    needs_intermediate_maps = True

    def render_frame(self, result: SaliencyFrame) -> Pixels:
        source, maps = result.frame.display_pixels, result.intermediate_maps | {"S": result.saliency_map}
        images = {"F": source} | {name: Pixels((array,)) for name, array in maps.items()}
        width, height = (max(round(length * _MAX_TILE_LENGTH / max(source.size)), 1) for length in source.size)
        tiles = [_create_tile(image, name, (width, height)) for name, image in images.items()]
        column_count = math.ceil(len(tiles) / 2)
        tiles += [np.zeros_like(tiles[0])] * (len(tiles) % 2)
        rows = cv2.hconcat(tiles[:column_count]), cv2.hconcat(tiles[column_count:])
        return Pixels((cv2.vconcat(rows),), source.tags)


def _create_tile(image: Pixels, caption: str, size: Size) -> RgbImage:
    tile = cv2.copyMakeBorder(
        image.resize_to_rgb(size), _CAPTION_HEIGHT, 0, 1, 1, cv2.BORDER_CONSTANT, value=(48, 48, 48)
    )
    return cv2.putText(
        tile, caption, (6, _CAPTION_HEIGHT - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA
    )
