"""Logits in 16-bit fixed point, for work at full resolution."""

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Logits, Uint8Plane
from vidsal_cli.ops.image import sigmoid, to_uint8

SATURATION_LOGIT = 7
"""The smallest integer whose sigmoid is 255 in 8 bits."""

_LEVELS_PER_LOGIT = 128
_ZERO_LEVEL = 2**15
_SIGMOID_TABLE = to_uint8(sigmoid((np.arange(2**16, dtype=np.float32) - _ZERO_LEVEL) / _LEVELS_PER_LOGIT))


def quantize_logits(logits: Logits) -> Array:
    """Return uint16 `logits * _LEVELS_PER_LOGIT + _ZERO_LEVEL`, which saturates at logits of ±256."""
    return cv2.addWeighted(logits, _LEVELS_PER_LOGIT, logits, 0, _ZERO_LEVEL, dtype=cv2.CV_16U)


def dequantize_to_map(levels: Array) -> Uint8Plane:
    """Return the sigmoid, in 0..255, of logits from `quantize_logits`."""
    return cv2.LUT(levels, _SIGMOID_TABLE)
