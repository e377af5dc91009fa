"""The convolutions of VGG-16 (Simonyan and Zisserman, 2015), with the published weights' tensor names."""

from torch import Tensor, nn

FEATURE_CHANNELS = (64, 128, 256, 512, 512)
_STAGE_DEPTHS = (2, 2, 3, 3, 3)


class Vgg16(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for out_channels, depth in zip(FEATURE_CHANNELS, _STAGE_DEPTHS, strict=True):
            if len(self.features):
                self.features.append(nn.MaxPool2d(2))
            for _ in range(depth):
                self.features.append(nn.Conv2d(channels, out_channels, 3, padding=1)).append(nn.ReLU(inplace=True))
                channels = out_channels

    def forward(self, x: Tensor) -> list[Tensor]:
        """The last features of each stage, at 1, 1/2, 1/4, 1/8 and 1/16 of the input's size."""
        feature_maps = []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                feature_maps.append(x)
            x = layer(x)
        return [*feature_maps, x]
