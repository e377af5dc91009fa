"""`large`: side maps and aggregation with the raw input, on a DINOv2-S encoder that also receives the flow image."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from vidsal_cli.models.networks.inputs import create_coarse_flow_image, normalize_inputs
from vidsal_cli.models.networks.layers import Network, Prediction, conv_bn_relu, resize_like
from vidsal_cli.models.networks.vision_transformer import EMBEDDING_CHANNELS, OUTPUT_BLOCKS, VisionTransformer

_SKIP_CHANNELS = (24, 48, 64)  # strides 2, 4 and 8
_DECODER_CHANNELS = (24, 48, 96, 192)  # strides 2, 4, 8 and 16


class Large(Network):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = VisionTransformer()
        flow_projection = nn.Conv2d(128, EMBEDDING_CHANNELS, 1)
        for parameter in flow_projection.parameters():
            nn.init.zeros_(parameter)  # the pretrained encoder starts unperturbed
        self.flow_stem = nn.Sequential(
            *(conv_bn_relu(*channels, stride=2) for channels in pairwise((3, 32, 64, 128))), flow_projection
        )
        self.skips = nn.ModuleList(
            nn.Sequential(conv_bn_relu(fine, coarse, stride=2), conv_bn_relu(coarse, coarse))
            for fine, coarse in pairwise((6, *_SKIP_CHANNELS))
        )
        top = _DECODER_CHANNELS[-1]
        self.fuse = nn.Sequential(conv_bn_relu(len(OUTPUT_BLOCKS) * EMBEDDING_CHANNELS, top, 1), conv_bn_relu(top, top))
        self.upsample = nn.ModuleList(
            nn.Sequential(conv_bn_relu(coarse, 4 * fine, 1), nn.PixelShuffle(2))
            for fine, coarse in pairwise(_DECODER_CHANNELS)
        )
        self.merge = nn.ModuleList(
            nn.Sequential(conv_bn_relu(skip + channels, channels), conv_bn_relu(channels, channels))
            for skip, channels in zip(_SKIP_CHANNELS, _DECODER_CHANNELS[:-1], strict=True)
        )
        self.side = nn.ModuleList(nn.Conv2d(channels, 1, 1) for channels in _DECODER_CHANNELS[1:])
        self.head = nn.Sequential(nn.Conv2d(_DECODER_CHANNELS[0], 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, frame: Tensor, flow: Tensor) -> Prediction:
        flow_image = create_coarse_flow_image(flow, frame)
        inputs = normalize_inputs(frame, flow_image).contiguous(memory_format=torch.channels_last)
        features = self.encoder(inputs[:, :3], self.flow_stem(inputs[:, 3:, ::2, ::2]))
        skips = [inputs]
        for layer in self.skips:
            skips.append(layer(skips[-1]))
        decoded = self.fuse(torch.cat(features, 1))
        side_maps: list[Tensor] = []
        for level in (2, 1, 0):
            side_maps.insert(0, self.side[level](decoded))
            decoded = self.merge[level](torch.cat([self.upsample[level](decoded), skips[level + 1]], 1))
        return Prediction(self.head(decoded) + resize_like(side_maps[0], frame), side_maps, flow_image, features[-1:])
