"""The arrays that pass between stages."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]

type DenseArray = Any
"""An `Array`, or a tensor on the device of a `DenseOps`. Use only the indexing and arithmetic that both support."""

type RgbImage = Array
"""(height, width, 3) uint8, in RGB order."""

type Uint8Plane = Array
"""(height, width) uint8."""

type Mask = Array
"""(height, width) bool."""

type ProbabilityMap = Array
"""(height, width) float32 in 0..1."""

type Logits = Array
"""(height, width) float32 logits."""

type Flow = Array
"""(height, width, 2) float32: displacement in x, then y, in pixels of this array."""

BACKGROUND_LOGIT = -16
"""The logit of a pixel that is known to be background."""
