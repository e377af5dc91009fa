"""Every network's first layers: the Middlebury color code, and normalization."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vidsal_cli.models.networks.layers import resize_like
from vidsal_cli.models.registry import MIN_SATURATING_MOTION

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_RAMP_STEPS = (15, 6, 4, 11, 13, 6)
_RED, _YELLOW, _GREEN, _CYAN, _BLUE, _MAGENTA = (sum(_RAMP_STEPS[:ramp]) for ramp in range(6))
_HUES = sum(_RAMP_STEPS)


def flow_to_color(flow: Tensor, min_saturating_motion: float) -> Tensor:
    """Map (N, 2, H, W) flow to RGB in 0..1. Hue is direction; saturation is length relative to the frame's maximum."""
    u, v = flow[:, :1], flow[:, 1:]
    length = (u * u + v * v).sqrt()
    saturation = length / length.amax((2, 3), keepdim=True).clamp(min=min_saturating_motion)
    # The half-angle form of atan2(-v, -u) is one cheap operator in an exported graph.
    half_angle = torch.atan(v.abs() / (length - u).clamp(min=1e-20))
    half_angle = torch.where(u >= length, math.pi / 2, half_angle)
    hue = (torch.where(v < 0, half_angle, -half_angle) / math.pi + 0.5) * (_HUES - 1)

    def ramp(start: int, end: int) -> Tensor:
        return ((hue - start) / (end - start)).clamp(0, 1)

    missing_red = ramp(_YELLOW, _GREEN) - ramp(_BLUE, _MAGENTA)
    missing_green = 1 - ramp(_RED, _YELLOW) + ramp(_CYAN, _BLUE)
    missing_blue = 1 - ramp(_GREEN, _CYAN) + ramp(_MAGENTA, _HUES)
    return 1 - saturation * torch.cat([missing_red, missing_green, missing_blue], 1)


def subtract_median_flow(flow: Tensor) -> Tensor:
    """Subtract each frame's median vector from (N, 2, H, W) flow."""
    ordered = flow[:, :, ::4, ::4].flatten(2).sort(2).values
    middle = ordered.shape[2] // 2
    return flow - ordered[:, :, middle - 1 : middle + 1].mean(2)[:, :, None, None]


def create_flow_image(flow: Tensor, reference: Tensor) -> Tensor:
    """Return the paper's OP_t, (N, 3, H, W) RGB in 0..1, at the size of `reference`."""
    return flow_to_color(resize_like(subtract_median_flow(flow), reference), MIN_SATURATING_MOTION)


def create_coarse_flow_image(flow: Tensor, frame: Tensor) -> Tensor:
    """Compute the flow image at half the size of `frame`, and upsample it: the first layers have stride 2."""
    return F.interpolate(create_flow_image(flow, frame[..., ::2, ::2]), scale_factor=2)


def normalize_image(frame: Tensor) -> Tensor:
    """Apply the ImageNet statistics to (N, 3, H, W) RGB in 0..1."""
    # Filling on the device, unlike copying from the host, can be captured in a CUDA graph.
    mean, deviation = (
        torch.cat([frame.new_full((1, 1, 1), value) for value in values]) for values in (_IMAGENET_MEAN, _IMAGENET_STD)
    )
    return (frame - mean) / deviation


def normalize_inputs(frame: Tensor, flow_image: Tensor) -> Tensor:
    """Return (N, 6, H, W) normalized channels, in which zero motion (white) is 0."""
    return torch.cat([normalize_image(frame), (flow_image - 1) * 4], 1)
