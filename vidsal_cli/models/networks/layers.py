"""The interface of the networks, and the layers that they share."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidsal_cli.core.arrays import Array
from vidsal_cli.core.errors import VidsalError


class Prediction(NamedTuple):
    logits: Tensor
    """(N, 1, H, W) foreground logits, at the input size."""
    side_maps: list[Tensor]
    """(N, 1, h, w) logits each, fine to coarse."""
    flow_image: Tensor
    """(N, 3, H, W) RGB in 0..1."""
    features: Sequence[Tensor] = ()
    """The encoder's last (N, C, h, w) feature maps, the first at stride 16, for feature distillation."""


class Network(nn.Module):
    """Maps `frame`, (N, 3, H, W) RGB in 0..1, and `flow`, (N, 2, 160, 160) in flow pixels, to a `Prediction`."""

    def load_arrays(self, tensors: dict[str, Array]) -> None:
        try:
            self.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
        except RuntimeError as error:
            raise VidsalError("the weight file's tensors do not fit the architecture that it names") from error

    def to_arrays(self) -> dict[str, Array]:
        return {name: tensor.detach().cpu().numpy() for name, tensor in self.state_dict().items()}


class SelfAttention(nn.Module):
    def __init__(self, channels: int, head_channels: int) -> None:
        super().__init__()
        self.qkv, self.proj = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)
        self.head_channels = head_channels

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(2, (3, -1, self.head_channels)).permute(2, 0, 3, 1, 4)
        if query.is_cpu and query.dtype == torch.bfloat16:  # the fused kernel is several times slower here
            attended = (query * self.head_channels**-0.5 @ key.mT).softmax(-1) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value)
        return self.proj(attended.transpose(1, 2).flatten(2))


def create_mlp(channels: int, expansion: int) -> nn.Sequential:
    hidden = expansion * channels
    return nn.Sequential(OrderedDict(fc1=nn.Linear(channels, hidden), act=nn.GELU(), fc2=nn.Linear(hidden, channels)))


def conv_bn_relu(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def resize_like(maps: Tensor, reference: Tensor) -> Tensor:
    return F.interpolate(maps, size=reference.shape[-2:], mode="bilinear")


def to_binary_logits(class_scores: Tensor) -> Tensor:
    """Return the (N, 1, H, W) logits whose sigmoid is the foreground channel of a two-class softmax."""
    return class_scores[:, 1:] - class_scores[:, :1]
