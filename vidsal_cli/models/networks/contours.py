"""The contour network of the snapping step (after OSVOS, Caelles et al., 2017). It sees the frame alone."""

import torch
from torch import Tensor, nn

from vidsal_cli.models.networks.inputs import normalize_image
from vidsal_cli.models.networks.layers import Network, Prediction, resize_like
from vidsal_cli.models.networks.vgg import FEATURE_CHANNELS, Vgg16

_SIDE_CHANNELS = 16


class Contours(Network):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Vgg16(channels=3)
        # Fusing is linear, so each stage can be reduced to one channel before it is upsampled.
        self.side = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, _SIDE_CHANNELS, 3, padding=1), nn.Conv2d(_SIDE_CHANNELS, 1, 1))
            for channels in FEATURE_CHANNELS[1:]
        )

    def forward(self, frame: Tensor) -> Prediction:
        feature_maps = self.encoder(normalize_image(frame))[1:]
        stages = [
            resize_like(side(feature_map), frame) for side, feature_map in zip(self.side, feature_maps, strict=True)
        ]
        return Prediction(torch.stack(stages).sum(0), [], torch.ones_like(frame))
