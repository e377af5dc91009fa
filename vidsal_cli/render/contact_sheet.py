"""A grid of thumbnails: evenly spaced frames, then the frames whose map changes most abruptly."""

import heapq
import math
from itertools import batched
from typing import NamedTuple

import cv2
import numpy as np

from vidsal_cli.core.arrays import RgbImage, Uint8Plane
from vidsal_cli.ops.image import Size, resize
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.render.overlay import OverlayRenderer
from vidsal_cli.structures.saliency_frame import SaliencyFrame

_COLUMN_COUNT = 4
_SAMPLE_COUNT = 12
_ABRUPT_COUNT = 4
_MAX_CANDIDATE_COUNT = 16 * _SAMPLE_COUNT
"""Bounds the memory, and the spacing error to 1/16 of the spacing, without knowing the frame count."""
_THUMBNAIL_LONG_EDGE = 384
_CAPTION_HEIGHT = 24
_COMPARISON_SIZE = (64, 64)
_SAMPLE_CAPTION_COLOR, _ABRUPT_CAPTION_COLOR = (48, 48, 48), (176, 32, 32)


class Thumbnail(NamedTuple):
    time_seconds: float
    image: RgbImage
    change: float
    """The mean absolute difference from the previous map of the shot, in 0..1."""


class ContactSheet:
    """Collects the results of a stream in constant memory."""

    def __init__(self) -> None:
        self._renderer = OverlayRenderer(RenderConfig())
        self._candidates: list[Thumbnail] = []
        self._abrupt_thumbnails: list[Thumbnail] = []
        self._stride, self._frame_count = 1, 0
        self._previous: tuple[SaliencyFrame, Uint8Plane] | None = None
        self._thumbnail_size: Size | None = None

    def add_result(self, result: SaliencyFrame) -> None:
        small_map, change = resize(result.saliency_map, _COMPARISON_SIZE), 0.0
        if self._previous and self._previous[0].frame.shot == result.frame.shot:
            change = float(cv2.absdiff(small_map, self._previous[1]).mean()) / 255
        self._previous = result, small_map
        is_candidate = self._frame_count % self._stride == 0
        self._frame_count += 1
        is_full = len(self._abrupt_thumbnails) == _ABRUPT_COUNT
        is_abrupt = change > (self._abrupt_thumbnails[-1].change if is_full else 0)
        if not is_candidate and not is_abrupt:
            return
        thumbnail = self._create_thumbnail(result, change)
        if is_abrupt:
            thumbnails = (*self._abrupt_thumbnails, thumbnail)
            self._abrupt_thumbnails = heapq.nlargest(_ABRUPT_COUNT, thumbnails, key=lambda item: item.change)
        if is_candidate:
            self._candidates.append(thumbnail)
            if len(self._candidates) == _MAX_CANDIDATE_COUNT:
                self._candidates, self._stride = self._candidates[::2], 2 * self._stride

    def select_thumbnails(self) -> tuple[list[Thumbnail], list[Thumbnail]]:
        """Return the evenly spaced thumbnails, from the first frame to the last, and the abrupt ones, in time order."""
        assert self._previous
        positions = np.linspace(0, self._frame_count - 1, min(_SAMPLE_COUNT, self._frame_count))[:-1]
        samples = [self._candidates[round(position / self._stride)] for position in positions]
        last_thumbnail = self._create_thumbnail(self._previous[0], 0)
        return [*samples, last_thumbnail], sorted(self._abrupt_thumbnails, key=lambda item: item.time_seconds)

    def render_image(self) -> RgbImage:
        """Return the (height, width, 3) uint8 sRGB sheet. At least one result must have been added."""
        samples, abrupt_thumbnails = self.select_thumbnails()
        sample_tiles = [_add_caption(item, "", _SAMPLE_CAPTION_COLOR) for item in samples]
        abrupt_tiles = [
            _add_caption(item, f"  change {item.change:.1%}", _ABRUPT_CAPTION_COLOR) for item in abrupt_thumbnails
        ]
        rows = (row for tiles in (sample_tiles, abrupt_tiles) for row in batched(tiles, _COLUMN_COUNT, strict=False))
        empty_tile = np.zeros_like(sample_tiles[0])
        return np.vstack([np.hstack([*row, *[empty_tile] * (_COLUMN_COUNT - len(row))]) for row in rows])

    def _create_thumbnail(self, result: SaliencyFrame, change: float) -> Thumbnail:
        overlay = self._renderer.render_frame(result)
        width, height = (math.ceil(length * _THUMBNAIL_LONG_EDGE / max(overlay.size)) for length in overlay.size)
        self._thumbnail_size = self._thumbnail_size or (width, height)
        image = overlay.resize_with_padding(self._thumbnail_size).array
        return Thumbnail(float(result.frame.time_seconds), image, change)


def _add_caption(thumbnail: Thumbnail, suffix: str, color: tuple[int, int, int]) -> RgbImage:
    # Rounded down, so that the time code selects this frame when it is used as a start time.
    minutes, milliseconds = divmod(math.floor(thumbnail.time_seconds * 1000), 60_000)
    text = f"{minutes // 60}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}".removeprefix("0:") + suffix
    tile = cv2.copyMakeBorder(thumbnail.image, _CAPTION_HEIGHT, 0, 1, 1, cv2.BORDER_CONSTANT, value=color)
    return cv2.putText(tile, text, (6, _CAPTION_HEIGHT - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1, cv2.LINE_AA)
