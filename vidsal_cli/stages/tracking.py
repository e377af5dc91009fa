"""Tracking the salient regions from frame to frame, and selecting among them."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Mask, Uint8Plane
from vidsal_cli.core.limits import MAX_OBJECTS_PER_FRAME
from vidsal_cli.ops.boxes import Box, get_bounding_box
from vidsal_cli.ops.image import flow_to_sampling_grid, get_size, warp
from vidsal_cli.ops.masks import expand_labels, pool_labels, resize_labels
from vidsal_cli.stages.postprocess_config import PostprocessConfig
from vidsal_cli.stages.protocols import map_shots
from vidsal_cli.structures.saliency_frame import SaliencyFrame, SalientObject

_MIN_GRID_LENGTH = 480
"""Regions are connected on a grid of at least this many cells along the longer edge, and measured in pixels."""


@dataclass(frozen=True)
class TrackingConfig:
    min_area_fraction: float = 0.0005
    """Of the frame. A smaller region is not an object."""
    margin_fraction: float = 0.008
    """Of the frame's longer edge. The margin joins the parts of one object, and includes its soft boundary."""
    timeout_seconds: Fraction = Fraction(1, 2)
    """How long a lost track keeps its id, and the main object its rank against a larger one."""
    main_switch_ratio: float = 2
    """The area ratio at which another object becomes the main one after the timeout; its cube, at once."""


@dataclass
class _Track:
    predicted_mask: Uint8Plane
    """0 or 255, at the size of the flow."""
    last_seen_seconds: Fraction


class _OverlapTracker:
    """Assigns ids within one shot, by overlap with the flow-warped masks of earlier frames."""

    def __init__(self, new_ids: Iterator[int], timeout_seconds: Fraction) -> None:
        self._new_ids, self._timeout_seconds = new_ids, timeout_seconds
        self._tracks: dict[int, _Track] = {}
        self._previous_seconds = Fraction(0)

    def assign_ids(self, result: SaliencyFrame, masks: list[Mask]) -> list[int]:
        """Match greedily by intersection area, so that the larger part keeps the id after a split or a merge."""
        now = result.frame.time_seconds
        # At a low frame rate, the previous frame may itself be older than the timeout.
        oldest = min(now - self._timeout_seconds, self._previous_seconds)
        self._tracks = {id: track for id, track in self._tracks.items() if track.last_seen_seconds >= oldest}
        grid = flow_to_sampling_grid(result.flow / max(result.frame.index - result.reference_index, 1))
        intersections = []
        for id, track in self._tracks.items():
            track.predicted_mask = warp(track.predicted_mask, grid)
            predicted = track.predicted_mask > 127
            intersections += [(np.count_nonzero(predicted & mask), id, index) for index, mask in enumerate(masks)]
        matches: dict[int, int] = {}
        for area, id, index in sorted(intersections, key=lambda row: -row[0]):
            if area and index not in matches and id not in matches.values():
                matches[index] = id
        ids = [matches.get(index) or next(self._new_ids) for index in range(len(masks))]
        self._tracks |= {id: _Track(mask * np.uint8(255), now) for id, mask in zip(ids, masks, strict=True)}
        self._previous_seconds = now
        return ids


class _MainObjectSelector:
    """Selects the largest object, with hysteresis."""

    def __init__(self, config: TrackingConfig) -> None:
        self._config = config
        self._main_id: int | None = None
        self._last_confirmed_seconds = Fraction(0)

    def select_object(self, objects: list[SalientObject], now: Fraction) -> SalientObject:
        largest, ratio = objects[0], self._config.main_switch_ratio
        main = next((item for item in objects if item.id == self._main_id), None)
        if main and largest.area < ratio * main.area:
            self._last_confirmed_seconds = now
        elif (
            not main
            or largest.area >= ratio**3 * main.area
            or now - self._last_confirmed_seconds >= self._config.timeout_seconds
        ):
            main, self._last_confirmed_seconds = largest, now
        self._main_id = main.id
        return main


def track_objects(
    results: Iterable[SaliencyFrame], selection: PostprocessConfig, config: TrackingConfig = TrackingConfig()
) -> Generator[SaliencyFrame]:
    """Set `objects`, and erase from the map those that `selection` excludes. Ids count from 1 across all shots."""
    new_ids = count(1)

    def track_shot(shot: Iterator[SaliencyFrame]) -> Iterator[SaliencyFrame]:
        tracker, selector = _OverlapTracker(new_ids, config.timeout_seconds), _MainObjectSelector(config)
        model_ids: dict[int, int] = {}
        for result in shot:
            labels, propagated, detected = _find_regions(result, selection.background_level, config)
            model_ids |= {region.id: next(new_ids) for region in propagated if region.id not in model_ids}
            small_labels = resize_labels(labels, get_size(result.flow))
            ids = [model_ids[region.id] for region in propagated]
            ids += tracker.assign_ids(result, [small_labels == region.id for region in detected])
            regions = propagated + detected
            objects = [replace(region, id=id) for region, id in zip(regions, ids, strict=True)]
            objects.sort(key=lambda item: -item.area)
            if selection.object_ids:
                objects = [item for item in objects if item.id in selection.object_ids]
            if selection.main_only and objects:
                objects = [selector.select_object(objects, result.frame.time_seconds)]
            saliency_map = result.saliency_map
            if selection.selects_objects:
                selected_labels = [regions[ids.index(item.id)].id for item in objects]
                is_selected = np.isin(labels, selected_labels, kind="sort")
                saliency_map = saliency_map * _upsample_cells(
                    is_selected, _get_stride(saliency_map), saliency_map.shape
                )
            yield replace(result, objects=tuple(objects), saliency_map=saliency_map)

    return map_shots(track_shot, results)


def _get_stride(saliency_map: Uint8Plane) -> int:
    """Return the width and height of a grid cell, in pixels."""
    return max(max(saliency_map.shape) // _MIN_GRID_LENGTH, 1)


def _upsample_cells(cells: Mask, stride: int, shape: tuple[int, ...]) -> Uint8Plane:
    """Return 0 or 1 for each pixel. `shape` cuts off the last cells where they extend beyond the frame."""
    return cells.view(np.uint8).repeat(stride, 1).repeat(stride, 0)[: shape[0], : shape[1]]


def _find_regions(
    result: SaliencyFrame, background_level: int, config: TrackingConfig
) -> tuple[Array, list[SalientObject], list[SalientObject]]:
    """Return each grid cell's label, the objects of `result.object_labels`, and the other connected components.

    An object's id is its label, which also covers its margin. Each list is in descending order of area.
    """
    saliency_map, stride = result.saliency_map, _get_stride(result.saliency_map)
    cell_maxima = cv2.dilate(saliency_map, np.ones((stride, stride), np.uint8), anchor=(0, 0))[::stride, ::stride]
    foreground = (cell_maxima > background_level).view(np.uint8)
    margin = round(max(foreground.shape) * config.margin_fraction)

    def measure_region(label: int, cells: Box) -> SalientObject | None:
        roi = Box(*(edge * stride for edge in cells))
        values = saliency_map[roi.slices]
        mask = _upsample_cells(labels[cells.slices] == label, stride, values.shape) & (values > background_level)
        return _measure_region(label, mask, roi, saliency_map)

    def measure_regions(boxes: dict[int, Box | None]) -> list[SalientObject]:
        regions = (measure_region(label, box) for label, box in boxes.items() if box)
        min_area = config.min_area_fraction * saliency_map.size
        return sorted((item for item in regions if item and item.area >= min_area), key=lambda item: -item.area)

    labels, propagated, unlabeled = np.zeros(foreground.shape, np.int32), list[SalientObject](), foreground
    if result.object_labels is not None:
        labels = expand_labels(pool_labels(result.object_labels, get_size(foreground)), margin)
        model_labels = np.unique(result.object_labels).tolist()
        propagated = measure_regions({label: get_bounding_box(labels == label) for label in model_labels if label})
        unlabeled = foreground & (labels == 0)

    dilated = cv2.dilate(unlabeled, np.ones((2 * margin + 1, 2 * margin + 1), np.uint8))
    # Components get negative labels, which cannot collide with the model's.
    _, components, statistics, _ = cv2.connectedComponentsWithStats(dilated)
    np.negative(components, out=labels, where=labels == 0)
    corners = np.hstack([statistics[:, :2], statistics[:, :2] + statistics[:, 2:4]])
    largest = 1 + np.argsort(-statistics[1:, cv2.CC_STAT_AREA], kind="stable")[:MAX_OBJECTS_PER_FRAME]
    return labels, propagated, measure_regions({-int(row): Box(*corners[row].tolist()) for row in largest})


def _measure_region(label: int, mask: Uint8Plane, roi: Box, saliency_map: Uint8Plane) -> SalientObject | None:
    """`mask` covers `roi`. Return None if it is empty."""
    if not (box := get_bounding_box(mask)):
        return None
    moments = cv2.moments(mask, binaryImage=True)
    area = round(moments["m00"])
    return SalientObject(
        label,
        (roi.left + box.left, roi.top + box.top, roi.left + box.right, roi.top + box.bottom),
        (round(roi.left + 0.5 + moments["m10"] / area, 1), round(roi.top + 0.5 + moments["m01"] / area, 1)),
        area,
        round(cv2.mean(saliency_map[roi.slices], mask)[0] / 255, 3),
    )
