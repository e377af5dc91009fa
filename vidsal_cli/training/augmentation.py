"""Photometric and flow augmentation of whole batches, on the training device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def _draw_uniform(batch: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.rand(len(batch), channels, 1, 1, device=batch.device) * (high - low) + low


def apply_color_jitter(frames: Tensor) -> Tensor:
    """Randomize saturation, white balance, contrast, brightness, blur, gamma and noise of (N, 3, H, W) RGB in 0..1."""
    frames = frames.contiguous()  # with three channels last, these operations do not vectorize
    gray = frames.mean(1, keepdim=True)
    saturation = _draw_uniform(frames, 0.5, 1.4) * (_draw_uniform(frames, 0, 1) > 0.05)
    frames = torch.lerp(gray, frames, saturation) * _draw_uniform(frames, 0.9, 1.1, 3)
    frames = (frames - 0.5) * _draw_uniform(frames, 0.65, 1.25) + _draw_uniform(frames, 0.38, 0.6)
    blurred = F.avg_pool2d(frames, 3, 1, 1, count_include_pad=False)
    frames = torch.where(_draw_uniform(frames, 0, 1) < 0.15, blurred, frames)
    frames = frames.clamp(1e-4, 1) ** _draw_uniform(frames, -0.35, 0.4).exp()
    frames += torch.randn_like(frames) * _draw_uniform(frames, -0.09, 0.03).clamp(min=0)
    return frames.clamp(0, 1).contiguous(memory_format=torch.channels_last)


def apply_flow_jitter(flows: Tensor) -> Tensor:
    """Rotate and scale the vectors of (N, 2, H, W) flow: neither direction nor exact speed indicates saliency."""
    angle, (u, v) = _draw_uniform(flows, 0, 2 * math.pi), flows.chunk(2, 1)
    rotated = torch.cat([u * angle.cos() - v * angle.sin(), u * angle.sin() + v * angle.cos()], 1)
    return rotated * _draw_uniform(flows, -0.7, 0.5).exp()
