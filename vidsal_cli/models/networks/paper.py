"""The paper's network: feature extraction, then aggregation with the raw input."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidsal_cli.models.networks.amulet import LEVEL_COUNT, Amulet, split_side_maps
from vidsal_cli.models.networks.inputs import create_flow_image, normalize_inputs
from vidsal_cli.models.networks.layers import Network, Prediction, conv_bn_relu, to_binary_logits

_CHANNELS = 64


class _LinearPair(nn.Module):
    """Conv6-3 and Conv6-4. Nothing lies between them, so they run as one convolution."""

    def __init__(self) -> None:
        super().__init__()
        self.wide, self.classify = nn.Conv2d(_CHANNELS, _CHANNELS, 3), nn.Conv2d(_CHANNELS, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        assert self.wide.bias is not None
        mixing = self.classify.weight.flatten(1)
        weight = torch.einsum("om,miyx->oiyx", mixing, self.wide.weight)
        return F.conv2d(x, weight, F.linear(self.wide.bias, mixing, self.classify.bias), padding=1)


class Paper(Network):
    def __init__(self, with_frame: bool = True, with_flow: bool = True) -> None:
        """The ablations keep the frame or the flow image from the aggregation; extraction sees both."""
        super().__init__()
        self.raw_channels = slice(0 if with_frame else 3, 6 if with_flow else 3)
        self.extract = Amulet(channels=6)
        self.aggregate = nn.Sequential(
            conv_bn_relu(2 * LEVEL_COUNT + 3 * with_frame + 3 * with_flow, _CHANNELS),
            conv_bn_relu(_CHANNELS, _CHANNELS),
            _LinearPair(),
        )
        for layer in self.aggregate.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    @torch.no_grad()
    def subtract_logit_bias(self, amount: float) -> None:
        self.get_parameter("aggregate.2.classify.bias")[1] -= amount

    def side_maps(self, frame: Tensor, flow: Tensor) -> Tensor:
        return self.extract(normalize_inputs(frame, create_flow_image(flow, frame)))

    def forward(self, frame: Tensor, flow: Tensor, side_maps: Tensor | None = None) -> Prediction:
        """The logits are those of SA_t. Passing `side_maps` from a cache skips the extraction."""
        flow_image = create_flow_image(flow, frame)
        raw = normalize_inputs(frame, flow_image)
        if side_maps is None:
            side_maps = self.extract(raw)
        scores = self.aggregate(torch.cat([side_maps, raw[:, self.raw_channels].to(side_maps.dtype)], 1))
        return Prediction(to_binary_logits(scores), split_side_maps(side_maps), flow_image)
