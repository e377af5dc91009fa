"""MobileNetV3-Large (Howard et al., 2019), with the tensor names of its published ImageNet weights."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

FEATURE_CHANNELS = (24, 40, 112, 960)


class _BlockConfig(NamedTuple):
    kernel: int
    hidden: int
    out_channels: int
    stride: int = 1
    squeezed: int = 0


_RELU_STAGES = (
    (_BlockConfig(3, 64, 24, 2), _BlockConfig(3, 72, 24)),
    (_BlockConfig(5, 72, 40, 2, 24), _BlockConfig(5, 120, 40, 1, 32), _BlockConfig(5, 120, 40, 1, 32)),
)
_HARDSWISH_STAGES = (
    (_BlockConfig(3, 240, 80, 2), _BlockConfig(3, 200, 80), _BlockConfig(3, 184, 80), _BlockConfig(3, 184, 80)),
    (_BlockConfig(3, 480, 112, 1, 120), _BlockConfig(3, 672, 112, 1, 168)),
    (_BlockConfig(5, 672, 160, 2, 168), _BlockConfig(5, 960, 160, 1, 240), _BlockConfig(5, 960, 160, 1, 240)),
)
_OUTPUT_STAGES = (1, 2, 4, 6)


def _create_conv(in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, groups=groups, bias=False)


class _SqueezeExcite(nn.Module):
    def __init__(self, feature_channels: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce, self.conv_expand = (
            nn.Conv2d(feature_channels, squeezed, 1),
            nn.Conv2d(squeezed, feature_channels, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * F.hardsigmoid(self.conv_expand(self.conv_reduce(F.adaptive_avg_pool2d(x, 1)).relu()))


class _InvertedResidual(nn.Module):
    def __init__(self, in_channels: int, shape: _BlockConfig, activation: nn.Module) -> None:
        super().__init__()
        kernel, hidden, out_channels, stride, squeezed = shape
        self.conv_pw, self.bn1 = _create_conv(in_channels, hidden), nn.BatchNorm2d(hidden)
        self.conv_dw, self.bn2 = _create_conv(hidden, hidden, kernel, stride, hidden), nn.BatchNorm2d(hidden)
        self.se = _SqueezeExcite(hidden, squeezed) if squeezed else nn.Identity()
        self.conv_pwl, self.bn3 = _create_conv(hidden, out_channels), nn.BatchNorm2d(out_channels)
        self.activation, self.has_skip = activation, stride == 1 and in_channels == out_channels

    def forward(self, x: Tensor) -> Tensor:
        y = self.activation(self.bn1(self.conv_pw(x)))
        y = self.activation(self.bn2(self.conv_dw(y)))
        y = self.bn3(self.conv_pwl(self.se(y)))
        return x + y if self.has_skip else y


class _FirstBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_dw, self.bn1 = _create_conv(16, 16, 3, groups=16), nn.BatchNorm2d(16)
        self.conv_pw, self.bn2 = _create_conv(16, 16), nn.BatchNorm2d(16)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bn2(self.conv_pw(self.bn1(self.conv_dw(x)).relu()))


class _LastBlock(nn.Module):
    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.conv, self.bn1 = _create_conv(in_channels, FEATURE_CHANNELS[-1]), nn.BatchNorm2d(FEATURE_CHANNELS[-1])

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(self.bn1(self.conv(x)))


class MobileNetV3(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        feature_channels = 16
        self.conv_stem, self.bn1 = _create_conv(channels, feature_channels, 3, 2), nn.BatchNorm2d(feature_channels)
        self.blocks = nn.ModuleList([nn.Sequential(_FirstBlock())])
        for stages, activation in ((_RELU_STAGES, nn.ReLU()), (_HARDSWISH_STAGES, nn.Hardswish())):
            for shapes in stages:
                stage = nn.Sequential()
                for shape in shapes:
                    stage.append(_InvertedResidual(feature_channels, shape, activation))
                    feature_channels = shape.out_channels
                self.blocks.append(stage)
        self.blocks.append(nn.Sequential(_LastBlock(feature_channels)))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Features at 1/4, 1/8, 1/16 and 1/32 of the input's size."""
        x, feature_maps = F.hardswish(self.bn1(self.conv_stem(x))), []
        for index, stage in enumerate(self.blocks):
            x = stage(x)
            if index in _OUTPUT_STAGES:
                feature_maps.append(x)
        return feature_maps
