"""Operations on binary masks and 8-bit maps."""

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Mask, Uint8Plane


def compute_mask_iou(first: Mask, second: Mask, empty_value: float = 0.0) -> float:
    """Return intersection over union, in 0..1, or `empty_value` if both masks are empty."""
    union = int(np.count_nonzero(first | second))
    return int(np.count_nonzero(first & second)) / union if union else empty_value


def label_connected_components(mask: Mask) -> tuple[int, Array]:
    """Return the label count, background included, and (height, width) int32 labels: 0 outside `mask`."""
    return cv2.connectedComponents(mask.view(np.uint8))


def select_overlapping_components(mask: Mask, other: Mask) -> Mask:
    """Return the connected components of `mask` that have a pixel in `other`."""
    labels = label_connected_components(mask)[1]
    return np.isin(labels, np.unique(labels[mask & other]))


def dilate_map(values: Uint8Plane, radius: int) -> Uint8Plane:
    """Dilate by an octagon of `radius` pixels, or erode if `radius` is negative. The frame border does not erode.

    The octagon is within 9% of a disc and, unlike a disc, costs time that is linear in `radius`.
    """
    operation = cv2.dilate if radius > 0 else cv2.erode
    square_radius = round(abs(radius) * (np.sqrt(2) - 1))
    values = operation(values, np.ones((2 * square_radius + 1,) * 2, np.uint8))
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return operation(values, cross, iterations=abs(radius) - square_radius)


def fill_holes(values: Uint8Plane, threshold: int) -> Uint8Plane:
    """Set to 255 each region at or below `threshold` that does not reach the border, along with its soft edge.

    The soft edge is the part of the foreground that is nearer to a hole than to the outer background.
    """
    left, top, width, height = cv2.boundingRect((values > threshold).view(np.uint8))
    roi = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    background = np.pad(values[roi] <= threshold, 1, constant_values=True).view(np.uint8)
    cv2.floodFill(background, None, (0, 0), (2,))
    is_hole, is_outside = (background[1:-1, 1:-1] == label for label in (1, 2))
    if not is_hole.any():
        return values
    to_hole, to_outside = (
        cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3) for mask in (is_hole, is_outside)
    )
    filled = values.copy()
    filled[roi][to_hole < to_outside] = 255
    return filled


def resize_labels(labels: Array, size: tuple[int, int]) -> Array:
    """Resize integer `labels` to `size`, width then height, by nearest neighbor. The result is int32."""
    return cv2.resize(labels.astype(np.int32, copy=False), size, interpolation=cv2.INTER_NEAREST_EXACT)


def pool_labels(labels: Array, size: tuple[int, int]) -> Array:
    """Like `resize_labels` for non-negative `labels`, but a region that is thinner than a new pixel is kept."""
    kernel = np.ones(np.ceil(np.divide(labels.shape, size[::-1])).astype(int), np.uint8)
    nearest = resize_labels(labels, size)
    return np.where(nearest, nearest, resize_labels(cv2.dilate(labels.astype(np.float32), kernel), size))


def expand_labels(labels: Array, max_distance: float) -> Array:
    """Replace each 0 in integer `labels` by the nearest nonzero label within `max_distance` pixels."""
    if not labels.any():
        return labels
    distances, nearest = cv2.distanceTransformWithLabels(
        (labels == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    # OpenCV numbers the source pixels from 1, in row-major order.
    return labels[labels != 0][nearest.astype(np.intp) - 1] * (distances <= max_distance)
