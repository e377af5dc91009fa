"""Small filters on (N, C, H, W) tensors, with replicated borders."""

import math
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

_DERIVATIVE = (1 / 12, -8 / 12, 0, 8 / 12, -1 / 12)
_ROWS, _COLUMNS = 2, 3


def _filter_axis(image: Tensor, taps: Sequence[float], axis: int) -> Tensor:
    """Sum shifted copies: unlike a convolution, this keeps float32 precision on every GPU."""
    radius, length = len(taps) // 2, image.shape[axis]
    padded = F.pad(image, (radius, radius, 0, 0) if axis == _COLUMNS else (0, 0, radius, radius), mode="replicate")
    total = padded.narrow(axis, 0, length) * taps[0]
    for offset, tap in enumerate(taps):
        if offset and tap:
            total.add_(padded.narrow(axis, offset, length), alpha=tap)
    return total


def _filter_separable(image: Tensor, taps: Sequence[float]) -> Tensor:
    total = sum(taps)
    taps = [tap / total for tap in taps]
    return _filter_axis(_filter_axis(image, taps, _COLUMNS), taps, _ROWS)


def apply_gaussian_filter(image: Tensor, sigma: float) -> Tensor:
    radius = round(2.5 * sigma)
    return _filter_separable(image, [math.exp(-(x**2) / (2 * sigma**2)) for x in range(-radius, radius + 1)])


def apply_box_filter(image: Tensor, size: int) -> Tensor:
    return _filter_separable(image, [1] * size)


def compute_gradient(image: Tensor) -> tuple[Tensor, Tensor]:
    """Return the x and y derivatives."""
    return _filter_axis(image, _DERIVATIVE, _COLUMNS), _filter_axis(image, _DERIVATIVE, _ROWS)
