"""From a contour map to regions: a watershed, then a threshold on its hierarchy."""

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Logits, ProbabilityMap
from vidsal_cli.ops.image import sigmoid


def segment_by_contours(contours: Logits, threshold: float) -> Array:
    """Return (height, width) integer labels. Each boundary has a mean contour probability of at least `threshold`."""
    # Unlike probabilities, logits have no plateaus where they would round to 0 or 1.
    return merge_regions(compute_watershed(cv2.GaussianBlur(contours, (5, 5), 0.8)), sigmoid(contours), threshold)


def compute_watershed(height: Array) -> Array:
    """Label each pixel by the local minimum that steepest descent reaches, counting from 0."""
    rows, columns = height.shape
    padded = np.pad(height, 1, constant_values=np.inf)
    lowest, step = height, np.zeros(height.shape, np.intp)
    for dy, dx in ((-1, 0), (0, -1), (0, 1), (1, 0)):
        neighbor = padded[1 + dy : 1 + dy + rows, 1 + dx : 1 + dx + columns]
        # Ties go up and to the left, so a plateau cannot form a cycle.
        step[neighbor <= lowest if dy + dx < 0 else neighbor < lowest] = dy * columns + dx
        lowest = np.minimum(lowest, neighbor)
    sink = np.arange(height.size) + step.ravel()
    while not np.array_equal(next_sink := sink[sink], sink):
        sink = next_sink
    return (np.cumsum(step.ravel() == 0) - 1)[sink].reshape(height.shape)


def merge_regions(labels: Array, strength: ProbabilityMap, threshold: float) -> Array:
    """Threshold an ultrametric contour map: merge the weakest mean boundary until none is below `threshold`.

    A merged boundary is never weaker than the weaker of its parts. So every pair of regions that are each other's
    weakest neighbor can merge at once, with the same result as one merge at a time.
    """
    count = int(labels.max()) + 1
    first, second, total = _list_boundary_pixels(labels, strength)
    length, root = np.ones_like(total), np.arange(count)
    while True:
        is_boundary = first != second
        keys = np.minimum(first, second)[is_boundary] * count + np.maximum(first, second)[is_boundary]
        keys, boundary = np.unique(keys, return_inverse=True)
        total, length = np.bincount(boundary, total[is_boundary]), np.bincount(boundary, length[is_boundary])
        first, second = np.divmod(keys, count)
        weak = np.flatnonzero(total < threshold * length)
        if not len(weak):
            return root[labels]
        weak = weak[np.argsort(total[weak] / length[weak])]
        rank, weakest = np.arange(len(weak)), np.full(count, len(weak))
        np.minimum.at(weakest, first[weak], rank)
        np.minimum.at(weakest, second[weak], rank)
        mutual = weak[(weakest[first[weak]] == rank) & (weakest[second[weak]] == rank)]
        relabeling = np.arange(count)
        relabeling[second[mutual]] = first[mutual]
        root, first, second = relabeling[root], relabeling[first], relabeling[second]


def _list_boundary_pixels(labels: Array, strength: ProbabilityMap) -> tuple[Array, ...]:
    """Return both labels and the boundary strength for each pair of adjacent pixels in different regions."""
    parts = []
    for first, second in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        is_boundary = labels[first] != labels[second]
        parts.append(
            (
                labels[first][is_boundary],
                labels[second][is_boundary],
                np.maximum(strength[first], strength[second])[is_boundary],
            )
        )
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))
