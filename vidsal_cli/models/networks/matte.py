"""`matte`: a deep guided filter that predicts, at low resolution, how to refine logits with full-resolution color."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidsal_cli.models.networks.layers import Network

_CHANNELS = 16
_STATISTIC_CHANNELS = 24
_MOMENT_CHANNELS = 16
_CONFIDENT_LOGIT = 4
_OPPONENT_COLORS = ((0.3, 0.59, 0.11), (0.75, -0.63, -0.12), (-0.25, -0.5, 0.75))


class Matte(Network):
    """Fully convolutional, so that it can run on the subject's box alone."""

    def __init__(self) -> None:
        super().__init__()
        self.color_basis = nn.Parameter(torch.tensor(_OPPONENT_COLORS)[..., None, None])
        self.logits_stem = nn.Conv2d(1, _CHANNELS, 4, stride=2, padding=1)
        self.statistics_stem = nn.Conv2d(_STATISTIC_CHANNELS, _CHANNELS, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=dilation, dilation=dilation, groups=_CHANNELS),
                nn.Conv2d(_CHANNELS, 2 * _CHANNELS, 1),
                nn.ReLU(),
                nn.Conv2d(2 * _CHANNELS, _CHANNELS, 1),
            )
            for dilation in (1, 2, 1)
        )
        self.head = nn.Conv2d(_CHANNELS, 10, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)  # training starts from bilinear upsampling

    def forward(self, image: Tensor, logits: Tensor) -> Tensor:
        """Map (N, 3, H, W) RGB in 0..1 and (N, 1, 2H, 2W) logits to (N, 6, H, W) coefficients.

        The refined logit of a pixel is `logit + coefficients · (red, green, blue, 1, logit, luma detail)`. The
        colors, in -0.5..0.5, are at four times the resolution of `image`. The luma detail is the full-resolution luma
        less that of those colors. The coefficients are exactly 0 unless both classes occur within 3 pixels of `image`.
        """
        colors = F.conv2d(image - 0.5, self.color_basis)
        scaled_logits = (logits / _CONFIDENT_LOGIT).clamp(-2, 2)
        cell_logits = F.conv2d(scaled_logits, logits.new_full((1, 1, 2, 2), 0.25), stride=2)
        moments = torch.cat([colors, colors * colors, cell_logits, torch.ones_like(cell_logits)], 1)
        confidence = cell_logits.clamp(-1, 1)
        weights = (confidence.relu().square(), (-confidence).relu().square())
        near = _apply_box_filter(torch.cat([moments * weight for weight in weights], 1), 3)
        wide = _apply_box_filter(near, 5)
        # The wide window stands in where the near one has no confident pixel.
        near_rule, near_center, near_statistics = _fit_discriminant(near + 0.02 * wide, colors)
        wide_rule, wide_center, wide_statistics = _fit_discriminant(wide, colors)
        fractions = wide[:, 7:8], wide[:, 15:]

        statistics = torch.cat([*near_statistics, *wide_statistics, *fractions], 1)
        hidden = (self.logits_stem(scaled_logits) + self.statistics_stem(statistics)).relu()
        for block in self.blocks:
            hidden = hidden + block(hidden)
        gate = (50 * torch.minimum(*fractions)).clamp(max=1)
        near_gain, wide_gain, offset, logit_gain, detail_gains = (self.head(hidden) * gate).split([3, 3, 1, 1, 2], 1)

        near_slopes, wide_slopes = near_gain * near_rule, wide_gain * wide_rule
        offset = offset - _sum_channels(near_slopes * near_center + wide_slopes * wide_center) * 8
        slopes = F.conv2d(near_slopes + wide_slopes, 32 * self.color_basis.transpose(0, 1))
        # At a boundary, chroma detail follows luma detail, so luma's slope stands for the whole color contrast.
        luma_contrast = near_statistics[1][:, :1]
        inverse_contrast = luma_contrast / (luma_contrast * luma_contrast + 0.1)
        detail_slope = 16 * detail_gains[:, :1] * inverse_contrast + 32 * detail_gains[:, 1:] * near_rule[:, :1]
        return torch.cat([slopes, 4 * offset, logit_gain, detail_slope], 1)


def _sum_channels(maps: Tensor) -> Tensor:
    """Sum three channels. ONNX Runtime's reduction over this axis is several times slower."""
    first, second, third = maps.split(1, 1)
    return first + second + third


def _apply_box_filter(moments: Tensor, size: int) -> Tensor:
    kernel = moments.new_full((_MOMENT_CHANNELS, 1, size, size), 1 / size**2)
    return F.conv2d(moments, kernel, padding=size // 2, groups=_MOMENT_CHANNELS)


def _fit_discriminant(sums: Tensor, colors: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Fit a diagonal linear discriminant to the weighted color moments of the foreground and the background.

    Return the rule, the center, and 11 channels of statistics. `4 * rule · (color - center)` is 0.5 at the mean
    foreground color and -0.5 at the mean background color, and shrinks to 0 where those are alike.
    """
    foreground, foreground_weight, background, background_weight = sums.split([7, 1, 7, 1], 1)
    foreground_mean, foreground_square, foreground_logit = (foreground / (foreground_weight + 1e-5)).split(3, 1)
    background_mean, background_square, background_logit = (background / (background_weight + 1e-5)).split(3, 1)
    variances = [
        square - mean * mean + 1e-3
        for square, mean in ((foreground_square, foreground_mean), (background_square, background_mean))
    ]
    contrast, center = foreground_mean - background_mean, (foreground_mean + background_mean) * 0.5
    direction = contrast / (variances[0] + variances[1])
    separation = _sum_channels(direction * contrast) + 1
    rule = direction / (4 * separation)
    score = (_sum_channels((colors - center) * rule) * 8).clamp(-2, 2)
    variance_ratio = _sum_channels(variances[0]) / _sum_channels(variances[0] + variances[1])
    statistics = [rule, contrast * 4, score, 2 / separation.sqrt(), variance_ratio, foreground_logit, background_logit]
    return rule, center, statistics
