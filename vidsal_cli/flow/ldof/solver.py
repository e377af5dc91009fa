"""The coarse-to-fine variational solver, with data, smoothness and descriptor-matching terms."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vidsal_cli.flow.ldof.filters import apply_box_filter, compute_gradient
from vidsal_cli.flow.ldof.matching import Matches

_SMOOTHNESS = 30.0  # α
_GRADIENT_CONSTANCY = 5.0  # γ
_MATCH_WEIGHT = 300.0  # β
_EPSILON = 0.001

_PYRAMID_FACTOR = 0.8
_COARSEST_SIZE = 14
_FIXED_POINT_STEPS = 3
_SWEEP_COUNT = 5
_OVER_RELAXATION = 1.85

_NEIGHBOR_DISTANCE = 4
_MAX_ERROR_RATIO = 0.7
_MIN_ERROR_REDUCTION = 1.0


def solve_flow(first: Tensor, second: Tensor, matches: Matches) -> Tensor:
    """Return (N, 2, size, size) flow, in pixels, between (N, 3, size, size) frames in 0..255."""
    full_size = first.shape[-1]
    sizes = [full_size]
    while sizes[0] * _PYRAMID_FACTOR >= _COARSEST_SIZE:
        sizes.insert(0, round(sizes[0] * _PYRAMID_FACTOR))
    flow = first.new_zeros(len(first), 2, sizes[0], sizes[0])
    for size in sizes:
        flow = F.interpolate(flow, size, mode="bilinear") * (size / flow.shape[-1])
        frame, reference = (F.interpolate(image, size, mode="bilinear", antialias=True) for image in (first, second))
        flow = _propagate_neighbor_flow(frame, reference, flow)
        # Matches have integer precision, so at the finest level they would only add error.
        flow = _refine_flow(
            flow, _DataTerm(frame, reference, flow), matches if size < full_size else None, size / full_size
        )
    return flow


def _compute_sampling_grid(flow: Tensor) -> Tensor:
    """Return each pixel's target position, normalized to -1..1."""
    axis = torch.linspace(-1, 1, flow.shape[-1], device=flow.device)
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy")).add(flow, alpha=2 / (len(axis) - 1))


def _compute_warp_error(frame: Tensor, reference: Tensor, flow: Tensor) -> Tensor:
    return F.grid_sample(
        reference, _compute_sampling_grid(flow).permute(0, 2, 3, 1), padding_mode="border", align_corners=True
    ).sub_(frame)


def _propagate_neighbor_flow(frame: Tensor, reference: Tensor, flow: Tensor) -> Tensor:
    """Replace each vector by a neighbor's if that has a much lower photometric error.

    Upsampling blurs a motion discontinuity into vectors that are too far from both true motions for a
    linearized step to correct.
    """

    def compute_cost(candidate: Tensor) -> Tensor:
        return apply_box_filter(_compute_warp_error(frame, reference, candidate).abs_().sum(1, True), 3)

    best_cost, size = compute_cost(flow) * _MAX_ERROR_RATIO - _MIN_ERROR_REDUCTION, flow.shape[-1]
    padded = F.pad(flow, (_NEIGHBOR_DISTANCE,) * 4, mode="replicate")
    for top, left in (
        (0, _NEIGHBOR_DISTANCE),
        (2 * _NEIGHBOR_DISTANCE, _NEIGHBOR_DISTANCE),
        (_NEIGHBOR_DISTANCE, 0),
        (_NEIGHBOR_DISTANCE, 2 * _NEIGHBOR_DISTANCE),
    ):
        candidate = padded[..., top : top + size, left : left + size]
        cost = compute_cost(candidate)
        flow, best_cost = torch.where(cost < best_cost, candidate, flow), torch.minimum(cost, best_cost)
    return flow


class _DataTerm:
    """Both data terms, linearized about one warp: the residual for an update (du, dv) is x·du + y·dv + t."""

    def __init__(self, frame: Tensor, reference: Tensor, flow: Tensor) -> None:
        self.inside = (_compute_sampling_grid(flow).abs().amax(1, keepdim=True) <= 1).float()
        change = _compute_warp_error(frame, reference, flow)
        x, y = compute_gradient(torch.add(frame, change, alpha=0.5))
        (xx, xy), (_, yy) = compute_gradient(x), compute_gradient(y)
        xt, yt = compute_gradient(change)
        self.color_term = _compute_motion_tensor(x, y, change)
        self.gradient_term = _compute_motion_tensor(xx, xy, xt).add_(_compute_motion_tensor(xy, yy, yt))

    def build_system(self, change: Tensor) -> Tensor:
        """Return xx, xy, yy, xt and yt, under the robust weights that `change` gives."""
        du, dv = change.split(1, 1)
        powers = torch.cat([du * du, 2 * du * dv, dv * dv, 2 * du, 2 * dv, torch.ones_like(du)], 1)
        color_term, gradient_term = (
            self.inside * _compute_robust_weight((term * powers).sum(1, True).clamp_(min=0))
            for term in (self.color_term, self.gradient_term)
        )
        return torch.addcmul(
            self.color_term[:, :5] * color_term, self.gradient_term[:, :5], gradient_term, value=_GRADIENT_CONSTANCY
        )


def _compute_motion_tensor(x: Tensor, y: Tensor, t: Tensor) -> Tensor:
    return torch.stack([(a * b).sum(1) for a, b in ((x, x), (x, y), (y, y), (x, t), (y, t), (t, t))], 1)


def _compute_robust_weight(squares: Tensor) -> Tensor:
    """Return the derivative of Ψ(s²) = √(s² + ε²), without the factor that is common to all terms."""
    return (squares + _EPSILON**2).rsqrt_()


def _refine_flow(start: Tensor, data_term: _DataTerm, matches: Matches | None, scale: float) -> Tensor:
    padded = F.pad(start, (1, 1, 1, 1))
    flow = padded[..., 1:-1, 1:-1]
    neighbors = (padded[..., 1:-1, :-2], padded[..., 1:-1, 2:], padded[..., :-2, 1:-1], padded[..., 2:, 1:-1])
    axis = torch.arange(start.shape[-1], device=start.device)
    red = (axis[:, None] + axis) % 2 * _OVER_RELAXATION
    red_black_factors = (red, _OVER_RELAXATION - red)
    for _ in range(_FIXED_POINT_STEPS):
        system = data_term.build_system(flow - start)
        diagonal, off_diagonal = system[:, 0:3:2], system[:, 1:2]
        right_hand_side = diagonal * start + off_diagonal * start.flip(1) - system[:, 3:]
        edge_weights = _compute_smoothness_weights(flow)
        weight_sum = edge_weights[0] + edge_weights[1] + edge_weights[2] + edge_weights[3]
        if matches is not None:
            match_term = _compute_match_term(matches, flow, scale)
            weight_sum, right_hand_side = weight_sum + match_term[:, :1], right_hand_side + match_term[:, 1:]
        # Each pixel's 2×2 system, inverted once for all the sweeps.
        determinant = (diagonal.prod(1, True) - off_diagonal * off_diagonal).clamp_(min=0) + weight_sum * (
            diagonal.sum(1, True) + weight_sum
        )
        inverse_diagonal, inverse_off_diagonal = (
            (diagonal.flip(1) + weight_sum) / determinant,
            -off_diagonal / determinant,
        )
        for relaxation in red_black_factors * _SWEEP_COUNT:
            total = torch.addcmul(right_hand_side, edge_weights[0], neighbors[0])
            for edge_weight, neighbor in zip(edge_weights[1:], neighbors[1:], strict=True):
                total.addcmul_(edge_weight, neighbor)
            flow.lerp_(total.flip(1).mul_(inverse_off_diagonal).addcmul_(total, inverse_diagonal), relaxation)
    return flow


def _compute_smoothness_weights(flow: Tensor) -> tuple[Tensor, ...]:
    """Return the smoothness weights to the left, right, upper and lower neighbors, which are 0 across the border."""
    horizontal, vertical = flow.diff(dim=3).square_().sum(1, True), flow.diff(dim=2).square_().sum(1, True)
    horizontal, vertical = F.pad(horizontal, (1, 1)), F.pad(vertical, (0, 0, 1, 1))
    squares = (horizontal[..., 1:] + horizontal[..., :-1] + vertical[..., 1:, :] + vertical[..., :-1, :]) / 2
    weight = _compute_robust_weight(squares) * (_SMOOTHNESS / 2)
    horizontal = F.pad(weight[..., 1:] + weight[..., :-1], (1, 1))
    vertical = F.pad(weight[..., 1:, :] + weight[..., :-1, :], (0, 0, 1, 1))
    return horizontal[..., :-1], horizontal[..., 1:], vertical[..., :-1, :], vertical[..., 1:, :]


def _compute_match_term(matches: Matches, flow: Tensor, scale: float) -> Tensor:
    """Return, for each pixel, the sum of its matches' weights and of their weighted motions."""
    count, _, size, _ = flow.shape
    x, y = ((matches.position + 0.5) * scale).long().clamp_(max=size - 1).unbind(1)
    motion = matches.motion * scale
    weight = (
        _MATCH_WEIGHT
        * matches.confidence
        * _compute_robust_weight((flow[matches.pair, :, y, x] - motion).square().sum(1))
    )
    rows = torch.cat([weight[:, None], weight[:, None] * motion], 1)
    match_term = flow.new_zeros(count * size * size, 3).index_add_(0, (matches.pair * size + y) * size + x, rows)
    return match_term.view(count, size, size, 3).permute(0, 3, 1, 2)
