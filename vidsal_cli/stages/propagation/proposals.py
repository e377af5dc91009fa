"""Object proposals: the salient regions that no track covers, linked over time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Mask
from vidsal_cli.ops.masks import label_connected_components
from vidsal_cli.stages.propagation.tracker import dilate_mask


@dataclass(frozen=True)
class Region:
    """A connected component of one keyframe's salient and untracked pixels."""

    labels: Array
    """(height, width) int32, shared by the keyframe's regions."""
    label: int
    search_box: Array
    """Left, top, right and bottom of the bounding box, padded on each edge by its own extent."""
    novelty: float
    """Its fraction of the salient component that contains it: 1 unless it adjoins a track."""
    score: float
    """Its fraction of the keyframe's salient area, times `novelty`.

    A region that adjoins a track is more often the network's error than another object.
    """

    @property
    def mask(self) -> Mask:
        return self.labels == self.label


@dataclass
class Proposal:
    regions: dict[int, Region] = field(default_factory=dict)
    """By position in the window, in ascending order."""
    score: float = 0
    """The regions' mean score over the window, in 0..1."""


def find_proposals(salient_masks: Sequence[Mask], tracked_masks: Sequence[Mask]) -> list[Proposal]:
    """Return the proposals of a window, highest score first. All masks have the same size."""
    proposals: list[Proposal] = []
    last_boxes = np.empty((0, 4))
    for position, masks in enumerate(zip(salient_masks, tracked_masks, strict=True)):
        is_unmatched = np.ones(len(proposals), bool)
        for region in sorted(_find_regions(*masks), key=lambda region: region.score, reverse=True):
            ious = _compute_box_ious(region.search_box, last_boxes[: len(is_unmatched)]) * is_unmatched
            if ious.any():
                index = int(ious.argmax())
                is_unmatched[index], last_boxes[index] = False, region.search_box
            else:
                index, last_boxes = len(proposals), np.vstack([last_boxes, region.search_box])
                proposals.append(Proposal())
            proposals[index].regions[position] = region
            proposals[index].score += region.score / len(salient_masks)
    return sorted(proposals, key=lambda proposal: proposal.score, reverse=True)


def _find_regions(salient: Mask, tracked: Mask) -> Iterator[Region]:
    untracked = salient & ~dilate_mask(tracked)
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(untracked.view(np.uint8))
    parent_labels = label_connected_components(salient)[1]
    parent_areas = np.zeros(count)
    parent_areas[labels[untracked].astype(int)] = np.bincount(parent_labels.ravel())[parent_labels[untracked]]
    salient_area = np.count_nonzero(salient)
    for label in range(1, count):
        left, top, width, height, area = statistics[label]
        search_box = np.array([left - width, top - height, left + 2 * width, top + 2 * height], float)
        novelty = float(area / parent_areas[label])
        yield Region(labels, label, search_box, novelty, float(novelty * area / salient_area))


def _compute_box_ious(box: Array, others: Array) -> Array:
    """`box` is (4,) and `others` is (count, 4)."""
    intersections = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    return intersections / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - intersections)
