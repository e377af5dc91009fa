"""A crop window that follows the foreground, with holds and smooth pans."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from functools import partial
from itertools import groupby

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Uint8Plane
from vidsal_cli.core.streams import iterate_with_look_ahead
from vidsal_cli.ops.image import Size
from vidsal_cli.render import Renderer, RenderTask
from vidsal_cli.structures.pixels import Pixels, get_chroma_size
from vidsal_cli.structures.saliency_frame import SaliencyFrame

_CANDIDATE_POSITIONS = np.linspace(0, 1, 97)
"""Window offsets, as fractions of the pan range."""
_PLANNING_SECONDS = 0.75
_SMOOTHING_SECONDS = 0.25
_MAX_LOOK_AHEAD_FRAMES = 45
_MOTION_COST_SECONDS = 0.12
"""Panning by one window length costs as much as excluding the whole foreground for this long."""
_OFF_CENTER_COST = 0.6
_MIN_FOREGROUND_FRACTION = 0.002
_MIN_SALIENCY_LEVEL = 64


def compute_window_size(size: Size, aspect: Fraction) -> Size:
    """Return the largest window of width-to-height ratio `aspect` in `size`. The cropped dimension is even."""
    width, height = size
    if width > height * aspect:
        return min(max(round(height * aspect / 2) * 2, 2), width), height
    return width, min(max(round(width / aspect / 2) * 2, 2), height)


class ReframeRenderer(Renderer):
    def create_tasks(self, results: Generator[SaliencyFrame]) -> Generator[RenderTask]:
        with closing(results):
            for result, offset in self.compute_offsets(results):
                (left, top), (width, height) = offset.tolist(), self._get_window_size(result)
                draw = partial(_crop_subpixel, result.frame.output_pixels, offset, (width, height))
                yield RenderTask(result, draw, (left, top, left + width, top + height))

    def compute_offsets(self, results: Iterable[SaliencyFrame]) -> Iterator[tuple[SaliencyFrame, Array]]:
        """Yield each result with its window's (left, top) in fractional pixels: the planned path, Hann-filtered."""
        for _, shot in groupby(results, lambda result: result.frame.shot):
            history: deque[float] = deque(maxlen=_MAX_LOOK_AHEAD_FRAMES + 1)
            count_frames = partial(_count_frames, _SMOOTHING_SECONDS)
            for (result, position), upcoming in iterate_with_look_ahead(self._plan_positions(shot), count_frames):
                history.append(position)
                radius = count_frames((result, position))
                previous = list(history)[-radius - 1 :]
                padding = radius + 1 - len(previous), radius - len(upcoming)
                positions = np.pad([*previous, *(position for _, position in upcoming)], padding, "edge")
                kernel = np.hanning(2 * radius + 3)[1:-1]
                yield result, self._get_pan_range(result) * np.clip(positions @ kernel / kernel.sum(), 0, 1)

    def _get_window_size(self, result: SaliencyFrame) -> Size:
        return compute_window_size(result.frame.pixels.size, self.config.aspect)

    def _get_pan_range(self, result: SaliencyFrame) -> Array:
        return np.subtract(result.frame.pixels.size, self._get_window_size(result))

    def _plan_positions(self, shot: Iterable[SaliencyFrame]) -> Iterator[tuple[SaliencyFrame, float]]:
        """Yield the first step of the cheapest path through the look-ahead. An L1 motion cost favors holds."""
        frame_costs = (
            (
                result,
                _compute_costs(result.saliency_map, self._get_window_size(result))
                * float(result.frame.duration_seconds),
            )
            for result in shot
        )
        index = None
        for (result, costs), upcoming in iterate_with_look_ahead(
            frame_costs, partial(_count_frames, _PLANNING_SECONDS)
        ):
            pan_range = self._get_pan_range(result)
            motion_costs = (
                _CANDIDATE_POSITIONS * (pan_range / self._get_window_size(result)).max() * _MOTION_COST_SECONDS
            )
            future_costs = np.zeros_like(_CANDIDATE_POSITIONS)
            for _, upcoming_costs in reversed(upcoming):
                future_costs = _apply_distance_transform(future_costs + upcoming_costs, motion_costs)
            # Ties are broken toward the center on a shot's first frame, and toward holding afterwards.
            if index is None:
                transition_costs = 1e-6 * np.abs(_CANDIDATE_POSITIONS - 0.5)
            else:
                transition_costs = np.abs(motion_costs - motion_costs[index]) * (1 + 1e-6)
            index = int(np.argmin(costs + future_costs + transition_costs))
            # On an even pixel, a held crop needs no interpolation in any plane.
            yield result, (_CANDIDATE_POSITIONS[index] * pan_range.max() // 2 * 2) / max(pan_range.max(), 1)


def _count_frames(seconds: float, item: tuple[SaliencyFrame, object]) -> int:
    return min(max(round(seconds / item[0].frame.duration_seconds), 1), _MAX_LOOK_AHEAD_FRAMES)


def _apply_distance_transform(costs: Array, motion_costs: Array) -> Array:
    """Return, for each index i, the minimum over j of `costs[j] + abs(motion_costs[i] - motion_costs[j])`."""
    from_lower = np.minimum.accumulate(costs - motion_costs) + motion_costs
    return np.minimum(from_lower, np.minimum.accumulate((costs + motion_costs)[::-1])[::-1] - motion_costs)


def _compute_costs(saliency_map: Uint8Plane, window_size: Size) -> Array:
    """Return, for each candidate, the foreground fraction lost against the best one, plus an off-center penalty."""
    axis = int(window_size[0] == saliency_map.shape[1])
    thresholded = cv2.threshold(saliency_map, _MIN_SALIENCY_LEVEL, 0, cv2.THRESH_TOZERO)[1]
    profile, length = cv2.reduce(thresholded, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel(), window_size[axis]
    starts = (_CANDIDATE_POSITIONS * (len(profile) - length)).astype(int)
    mass, moment = (np.cumsum(np.pad(profile * weight, (1, 0))) for weight in (1.0, np.arange(len(profile)) + 0.5))
    window_mass = mass[starts + length] - mass[starts]
    centroid = (moment[starts + length] - moment[starts]) / np.maximum(window_mass, 1)
    score = window_mass * (1 - _OFF_CENTER_COST * np.square((centroid - starts) / length - 0.5))
    return (window_mass.max() - score) / max(window_mass.max(), _MIN_FOREGROUND_FRACTION * 255 * saliency_map.size)


def _crop_subpixel(pixels: Pixels, offset: Array, size: Size) -> Pixels:
    """Interpolate at a fractional `offset`, so that a slow pan does not step."""

    def crop_plane(plane: Array, plane_offset: Array, plane_size: Size) -> Array:
        matrix = np.column_stack([np.eye(2), -plane_offset])
        return cv2.warpAffine(plane, matrix, plane_size, borderMode=cv2.BORDER_REPLICATE)

    first, *chroma = pixels.planes
    cropped_chroma = (crop_plane(plane, offset / 2, get_chroma_size(size)) for plane in chroma)
    return Pixels((crop_plane(first, offset, size), *cropped_chroma), pixels.tags)
