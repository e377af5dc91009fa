"""`fast`: MobileNetV3 with attention, and a decoder of side maps that also receives the raw input."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from vidsal_cli.models.networks.inputs import create_coarse_flow_image, normalize_inputs
from vidsal_cli.models.networks.layers import Network, Prediction, SelfAttention, conv_bn_relu, create_mlp, resize_like
from vidsal_cli.models.networks.mobilenet import FEATURE_CHANNELS, MobileNetV3

_LEVEL_CHANNELS = (32, 48, 96, 128)
_RAW_CHANNELS = (16, 24, 32, 48, 64)
_DETAIL_CHANNELS = 16
_HEAD_CHANNELS = 32


class _TransformerBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm1, self.attn, self.norm2 = (
            nn.LayerNorm(channels),
            SelfAttention(channels, _HEAD_CHANNELS),
            nn.LayerNorm(channels),
        )
        self.mlp = create_mlp(channels, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))


def _create_separable_block(channels: int) -> nn.Sequential:
    return nn.Sequential(
        conv_bn_relu(channels, channels, 5, groups=channels),
        conv_bn_relu(channels, channels, 1),
        conv_bn_relu(channels, channels, 3, groups=channels),
        conv_bn_relu(channels, channels, 1),
    )


class Fast(Network):
    def __init__(self) -> None:
        super().__init__()
        top = _LEVEL_CHANNELS[-1]
        self.encoder = MobileNetV3(channels=6)
        self.raw = nn.ModuleList(conv_bn_relu(a, b, stride=2) for a, b in pairwise((6, *_RAW_CHANNELS)))
        self.lateral = nn.ModuleList(
            conv_bn_relu(feature_map + raw, channels, 1)
            for feature_map, raw, channels in zip(FEATURE_CHANNELS, _RAW_CHANNELS[1:], _LEVEL_CHANNELS, strict=True)
        )
        self.position = nn.Conv2d(top, top, 3, padding=1, groups=top)
        self.context = nn.Sequential(_TransformerBlock(top), _TransformerBlock(top))
        self.narrow = nn.ModuleList(conv_bn_relu(coarse, fine, 1) for fine, coarse in pairwise(_LEVEL_CHANNELS))
        self.merge = nn.ModuleList(_create_separable_block(channels) for channels in _LEVEL_CHANNELS[:-1])
        self.side = nn.ModuleList(nn.Conv2d(channels, 1, 1) for channels in _LEVEL_CHANNELS)

    def forward(self, frame: Tensor, flow: Tensor) -> Prediction:
        flow_image = create_coarse_flow_image(flow, frame)
        raw = [normalize_inputs(frame, flow_image)]
        for layer in self.raw:
            raw.append(layer(raw[-1]))
        features = self.encoder(raw[0])
        levels = [
            lateral(torch.cat([feature_map, downsampled], 1))
            for lateral, feature_map, downsampled in zip(self.lateral, features, raw[2:], strict=True)
        ]
        y = levels[-1] + self.position(levels[-1])
        y = self.context(y.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(y.shape)
        side_maps = [self.side[-1](y)]
        for level in (2, 1, 0):
            y = self.merge[level](levels[level] + resize_like(self.narrow[level](y), levels[level]))
            side_maps.insert(0, self.side[level](y))
        logits = self._refine_logits(resize_like(side_maps[0], frame), y, raw[1])
        return Prediction(logits, side_maps, flow_image, features[-2:])

    def _refine_logits(self, logits: Tensor, decoded: Tensor, raw: Tensor) -> Tensor:
        return logits


class FastWithDetailHead(Fast):
    """The network of weight files from version 0.1, which adds a residual that is computed at stride 2."""

    def __init__(self) -> None:
        super().__init__()
        self.detail = conv_bn_relu(_LEVEL_CHANNELS[0], _DETAIL_CHANNELS, 1)
        self.aggregate = nn.Sequential(
            conv_bn_relu(_DETAIL_CHANNELS + _RAW_CHANNELS[0], _DETAIL_CHANNELS),
            conv_bn_relu(_DETAIL_CHANNELS, _DETAIL_CHANNELS),
            nn.Conv2d(_DETAIL_CHANNELS, 4, 1),
            nn.PixelShuffle(2),
        )

    def _refine_logits(self, logits: Tensor, decoded: Tensor, raw: Tensor) -> Tensor:
        return self.aggregate(torch.cat([resize_like(self.detail(decoded), raw), raw], 1)) + logits
