"""Descriptor matching: sparse correspondences for objects that move further than their own size."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vidsal_cli.flow.ldof.filters import apply_box_filter, compute_gradient

_BIN_COUNT = 15
_WINDOW_SIZE = 7
_SPACING = 4
"""The grid step, in pixels, of the matched points and of a descriptor's nine histograms."""
_SEARCH_STEP = 2
_BLOCK_SIZE = 8
"""The second-best match must lie outside the 3×3 blocks around the best."""
_QUERY_BATCH_SIZE = 256
_MAX_CONFIDENCE = 4.0
_MIN_CONSISTENT_NEIGHBORS = 4


class Matches(NamedTuple):
    """The matches of a batch, one in each row."""

    pair: Tensor
    position: Tensor
    """(x, y) in the first frame."""
    motion: Tensor
    confidence: Tensor


def match_descriptors(first: Tensor, second: Tensor) -> Matches:
    """Match (N, 3, H, W) images in 0..255. Positions and motions are in pixels."""
    rows = []
    for pair, (frame, reference) in enumerate(
        zip(first.mean(1, keepdim=True), second.mean(1, keepdim=True), strict=True)
    ):
        position, motion, confidence = _match_pair(frame[None], reference[None])
        rows.append((torch.full_like(position[:, 0], pair), position, motion, confidence))
    return Matches(*(torch.cat(column) for column in zip(*rows, strict=True)))


def _match_pair(frame: Tensor, reference: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    gradients = compute_gradient(frame)
    points = _select_textured_points(*gradients)
    if not len(points):
        return points, points.float(), frame.new_zeros(0)
    queries = _gather_descriptors(_compute_histograms(*gradients), points)
    histograms = _compute_histograms(*compute_gradient(reference))
    coarse_positions, second_best = _search_exhaustively(queries, histograms, reference.shape[-1])

    candidate_positions = (coarse_positions[:, None] + _create_grid(torch.arange(-1, 2, device=frame.device))).clamp(
        0, reference.shape[-1] - 1
    )
    candidates = _gather_descriptors(histograms, candidate_positions)
    distance, choice = (candidates - queries[:, None]).square_().sum(2).min(1)
    rows = torch.arange(len(points), device=frame.device)
    matched_positions, descriptors = candidate_positions[rows, choice], candidates[rows, choice]

    is_mutual = _compute_similarity(descriptors, queries, queries.square().sum(1)).argmax(1) == rows
    confidence = ((second_best - distance) / distance.clamp(min=1e-3)).clamp(0, _MAX_CONFIDENCE)
    motion = (matched_positions - points).float()
    is_valid = is_mutual & _has_support(points, motion, frame.shape[-1])
    return points[is_valid], motion[is_valid], confidence[is_valid]


def _has_support(points: Tensor, motion: Tensor, size: int) -> Tensor:
    """Return whether enough neighbors have similar motion, which rejects most false matches."""
    cells = points // _SPACING
    field = motion.new_full((size // _SPACING, size // _SPACING, 2), math.inf)
    field[cells[:, 1], cells[:, 0]] = motion
    neighbors = cells[:, None] + _create_grid(torch.arange(-1, 2, device=points.device))
    is_consistent = (field[neighbors[..., 1], neighbors[..., 0]] - motion[:, None]).abs().amax(2) <= _SEARCH_STEP
    return is_consistent.sum(1) >= _MIN_CONSISTENT_NEIGHBORS


def _create_grid(axis: Tensor) -> Tensor:
    """Return the (x, y) points of `axis` × `axis` in row-major order."""
    return torch.cartesian_prod(axis, axis).flip(1)


def _select_textured_points(dx: Tensor, dy: Tensor) -> Tensor:
    """Return the grid points whose structure tensor's smaller eigenvalue is over an eighth of the frame's mean."""
    xx, xy, yy = apply_box_filter(torch.cat([dx * dx, dx * dy, dy * dy], 1), _WINDOW_SIZE)[0]
    smaller = (xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy)
    points = _create_grid(torch.arange(_SPACING + 2, dx.shape[-1] - _SPACING, _SPACING, device=dx.device))
    return points[smaller[points[:, 1], points[:, 0]] > (smaller.mean() / 8).clamp(min=1e-2)]


def _compute_histograms(dx: Tensor, dy: Tensor) -> Tensor:
    """Return (H, W, bins) orientation histograms, padded for descriptors at the border."""
    position = torch.atan2(dy, dx) * (_BIN_COUNT / (2 * math.pi)) % _BIN_COUNT
    bin_distance = (position - torch.arange(_BIN_COUNT, device=dx.device).view(1, -1, 1, 1)).abs_()
    votes = (1 - torch.minimum(bin_distance, _BIN_COUNT - bin_distance) / 1.5).clamp_(min=0) * torch.hypot(dx, dy)
    return (
        F.pad(apply_box_filter(votes, _WINDOW_SIZE), (_SPACING,) * 4, mode="replicate")[0].permute(1, 2, 0).contiguous()
    )


def _gather_descriptors(histograms: Tensor, points: Tensor) -> Tensor:
    cell_positions = points[..., None, :] + _create_grid(torch.arange(3, device=points.device) * _SPACING)
    return F.embedding(
        cell_positions[..., 1] * histograms.shape[1] + cell_positions[..., 0], histograms.flatten(0, 1)
    ).flatten(-2)


def _compute_similarity(queries: Tensor, targets: Tensor, target_norms: Tensor) -> Tensor:
    """Return each query's squared norm minus its squared distance to each target."""
    return torch.addmm(target_norms, queries, targets.T, beta=-1, alpha=2)


def _search_exhaustively(queries: Tensor, histograms: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return each query's best position in the whole frame, and its squared distance to the second-best match."""
    corners = _create_grid(torch.arange(0, size, _BLOCK_SIZE, device=queries.device))
    positions = _create_grid(torch.arange(0, _BLOCK_SIZE, _SEARCH_STEP, device=queries.device))[:, None] + corners
    targets = _gather_descriptors(histograms, positions).flatten(0, 1)
    norms = targets.square().sum(1)
    is_adjacent = (corners[:, None] - corners).abs().amax(2) <= _BLOCK_SIZE
    best, second_best = [], []
    for query_batch in queries.split(_QUERY_BATCH_SIZE):
        similarity = _compute_similarity(query_batch, targets, norms).unflatten(1, positions.shape[:2])
        by_block = similarity.amax(1)
        block = by_block.argmax(1)
        best.append(
            positions[similarity[torch.arange(len(query_batch), device=query_batch.device), :, block].argmax(1), block]
        )
        second_best.append(query_batch.square().sum(1) - by_block.masked_fill_(is_adjacent[block], -math.inf).amax(1))
    return torch.cat(best), torch.cat(second_best)
