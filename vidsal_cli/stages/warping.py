"""Motion-compensated blending of logits, for the temporal filter and for interpolation."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from vidsal_cli.core.arrays import Array, DenseArray, Flow
from vidsal_cli.dense.protocols import DenseOps
from vidsal_cli.ops.image import Size, get_size


class Neighbor(NamedTuple):
    logits: DenseArray
    flow: Flow
    """From the target frame to the neighbor."""
    weight: Array
    """(height, width) float32 in 0..1, at any resolution: the neighbor's fraction of the blend."""


def warp_logits(ops: DenseOps, all_logits: Sequence[DenseArray], flows: Sequence[Flow], size: Size) -> DenseArray:
    """Return a batch of `size`, with each of `all_logits` sampled where its flow points."""
    return ops.warp(ops.stack([ops.resize(logits[None], size)[0] for logits in all_logits]), ops.stack(flows))


def blend_neighbors(
    ops: DenseOps, logits: DenseArray, all_neighbors: Sequence[Sequence[Neighbor]], max_logit: float | None = None
) -> DenseArray:
    """Blend each map of the batch `logits` with its warped neighbors, whose logits are clipped to ±`max_logit`."""
    blended, size = logits, get_size(logits[0])
    for row in zip_longest(*all_neighbors):
        present = next(neighbor for neighbor in row if neighbor)
        filled = (neighbor or present._replace(weight=np.zeros_like(present.weight)) for neighbor in row)
        neighbor_logits, flows, weights = zip(*filled, strict=True)
        warped = warp_logits(ops, neighbor_logits, flows, size)
        differences = (warped.clip(-max_logit, max_logit) if max_logit else warped) - logits
        differences *= ops.resize(ops.stack(weights), size)
        blended = blended + differences
    return blended
