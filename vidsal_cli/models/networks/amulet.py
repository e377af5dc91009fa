"""Amulet (Zhang et al., 2017) without its boundary refinement: the paper's feature extraction."""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidsal_cli.models.networks.inputs import create_flow_image, normalize_image
from vidsal_cli.models.networks.layers import Network, Prediction, to_binary_logits
from vidsal_cli.models.networks.vgg import FEATURE_CHANNELS, Vgg16

LEVEL_COUNT = len(FEATURE_CHANNELS)
_CHANNELS = 64
_INITIAL_FEATURE_GAINS = (0.15, 0.15, 0.25, 0.7, 1.0)  # the deep features are the most semantic


class _Rescale(nn.Module):
    """A convolution, or for `octaves` above zero a transposed one, whose kernel equals its stride."""

    def __init__(self, in_channels: int, octaves: int) -> None:
        super().__init__()
        self.factor, self.upsamples = 2 ** abs(octaves), octaves > 0
        # The kernel is plain resampling plus a part for each position. Learning it whole starts
        # as a checkerboard pattern that is slow to unlearn.
        self.shared = nn.Parameter(torch.randn(_CHANNELS, in_channels) * in_channels**-0.5)
        self.positional = nn.Parameter(torch.zeros(self.factor**2, _CHANNELS, in_channels))

    def forward(self, x: Tensor, mixing: Tensor | None = None) -> Tensor:
        """`mixing` is a 1×1 convolution that follows: applied to the kernel, it costs nothing per pixel."""
        if mixing is None:
            weight = self.shared + self.positional
        else:
            weight = torch.baddbmm(mixing @ self.shared, mixing.expand(self.factor**2, -1, -1), self.positional)
        if not self.upsamples:
            kernel = weight.unflatten(0, (self.factor, -1)).permute(2, 3, 0, 1)
            return F.conv2d(x, kernel / self.factor**2, stride=self.factor)
        # The patches do not overlap, so this is one matrix product, which is much faster on a CPU.
        count, _, height, width = x.shape
        patches = F.linear(x.permute(0, 2, 3, 1), weight.flatten(0, 1)).view(count, height, width, self.factor, -1)
        pixels = patches.transpose(2, 3).reshape(count, height * self.factor, width * self.factor, _CHANNELS)
        return pixels.permute(0, 3, 1, 2)


class _FeatureCombination(nn.Module):
    """The RFC of one resolution: resample every feature map to it, mix them, and upsample to the input's size."""

    def __init__(self, level: int) -> None:
        super().__init__()
        self.gather = nn.ModuleList(
            _Rescale(channels, index - level) for index, channels in enumerate(FEATURE_CHANNELS)
        )
        gains = torch.tensor(_INITIAL_FEATURE_GAINS).view(-1, 1, 1)
        self.mix = nn.Parameter(torch.randn(LEVEL_COUNT, _CHANNELS, _CHANNELS) * gains * _CHANNELS**-0.5)
        self.norm = nn.BatchNorm2d(_CHANNELS)
        self.enlarge = _Rescale(_CHANNELS, level) if level else nn.Identity()

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        parts = (
            rescale(feature_map, mix)
            for rescale, feature_map, mix in zip(self.gather, feature_maps, self.mix, strict=True)
        )
        return self.enlarge(self.norm(reduce(Tensor.add_, parts)).relu_())


class Amulet(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.encoder = Vgg16(channels)
        self.combine = nn.ModuleList(_FeatureCombination(level) for level in range(LEVEL_COUNT))
        self.predict = nn.ModuleList(nn.Conv2d(_CHANNELS, 2, 3, padding=1) for _ in range(LEVEL_COUNT))
        self.recur = nn.ModuleList(nn.Conv2d(2, 2, 3, padding=1, bias=False) for _ in range(LEVEL_COUNT - 1))
        for parameter in self.recur.parameters():
            nn.init.dirac_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        """SMP_1 to SMP_5, stacked: two channels of class scores each, at the input's size."""
        feature_maps = self.encoder(x)
        side_maps: list[Tensor] = []
        for level in reversed(range(LEVEL_COUNT)):
            scores = self.predict[level](self.combine[level](feature_maps))
            side_maps.insert(0, scores + self.recur[level](side_maps[0]) if side_maps else scores)
        return torch.cat(side_maps, 1)


def split_side_maps(stacked: Tensor) -> list[Tensor]:
    return [to_binary_logits(scores) for scores in stacked.split(2, 1)]


class StillAmulet(Network):
    """The still-image model that the paper starts from. Flow does not change its map."""

    def __init__(self) -> None:
        super().__init__()
        self.extract = Amulet(channels=3)
        self.fuse = nn.Conv2d(2 * LEVEL_COUNT, 2, 3, padding=1)

    def forward(self, frame: Tensor, flow: Tensor) -> Prediction:
        side_maps = self.extract(normalize_image(frame))
        return Prediction(
            to_binary_logits(self.fuse(side_maps)), split_side_maps(side_maps), create_flow_image(flow, frame)
        )
