"""Loss functions. Each takes a prediction and (N, 1, H, W) labels in 0..1, and returns a scalar."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from vidsal_cli.models.networks.layers import Prediction, resize_like
from vidsal_cli.training.recipes import LossName

_OUTPUT_WEIGHTS = (1, 0.3, 0.25, 0.2, 0.15)


def _compute_balanced_cross_entropy(logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    beta = negative.mean((2, 3), keepdim=True).clamp(max=0.99)
    return F.binary_cross_entropy_with_logits(logits.float(), positive, beta * positive + (1 - beta) * negative)


def compute_balanced_loss(prediction: Prediction, label: Tensor) -> Tensor:
    """The paper's Eq. 1 on SA_t, with HED's weights: each class is weighted by the other's fraction of the frame."""
    positive = (label > 0.5).float()
    return _compute_balanced_cross_entropy(prediction.logits, positive, 1 - positive)


def compute_contour_loss(prediction: Prediction, label: Tensor) -> Tensor:
    """Class-balanced cross-entropy that ignores pixels marked by 30% of the annotators or fewer, but not by none."""
    return _compute_balanced_cross_entropy(prediction.logits, (label > 0.3).float(), (label == 0).float())


def compute_deep_supervision_loss(prediction: Prediction, label: Tensor) -> Tensor:
    """Amulet's loss: cross-entropy on the fused map and on every side map."""
    logits = torch.cat([prediction.logits, *prediction.side_maps], 1).float()
    return F.binary_cross_entropy_with_logits(logits, label.expand_as(logits))


def compute_region_loss(prediction: Prediction, label: Tensor) -> Tensor:
    """Boundary-weighted cross-entropy plus soft IoU, on the logits and each side map. Soft labels are its minimum."""
    context = F.avg_pool2d(F.avg_pool2d(label, 8), 5, 1, 2, count_include_pad=False)
    total = label.new_zeros(())
    for output, output_weight in zip([prediction.logits, *prediction.side_maps], _OUTPUT_WEIGHTS, strict=False):
        logits = output.float()
        target = F.avg_pool2d(label, label.shape[-1] // logits.shape[-1])
        weight = 1 + 4 * (resize_like(context, logits) - target).abs()
        probability = logits.sigmoid()
        intersection = (torch.minimum(probability, target) * weight).mean((2, 3))
        union = (torch.maximum(probability, target) * weight).mean((2, 3))
        iou = ((intersection + 5e-4) / (union + 5e-4)).mean()
        total = total + output_weight * (F.binary_cross_entropy_with_logits(logits, target, weight) + 1 - iou)
    return total


LOSSES: dict[LossName, Callable[[Prediction, Tensor], Tensor]] = {
    "balanced_loss": compute_balanced_loss,
    "contour_loss": compute_contour_loss,
    "supervised_sides_loss": compute_deep_supervision_loss,
    "region_loss": compute_region_loss,
}
