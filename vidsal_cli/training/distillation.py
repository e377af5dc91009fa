"""The teacher network, and the loss that transfers its features to a student."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidsal_cli.core.errors import UsageError
from vidsal_cli.models.networks.layers import Network, Prediction, resize_like
from vidsal_cli.models.networks.mobilenet import FEATURE_CHANNELS
from vidsal_cli.models.networks.vision_transformer import EMBEDDING_CHANNELS
from vidsal_cli.models.precision import autocast, select_dtype
from vidsal_cli.models.weights import load_weights


class Teacher:
    def __init__(self, path: Path, device: str) -> None:
        weights = load_weights(path)
        if weights.architecture != "large":
            raise UsageError(f"{path} holds `{weights.architecture}`, but the teacher must be `large`")
        self.weights, self.device = weights, device
        self.digest = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
        self._dtype = select_dtype(device, training=True)

    @cached_property
    def _network(self) -> Network:
        """Only feature distillation needs it: the cached maps come from a `Segmenter`."""
        return self.weights.build_network().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def predict(self, frames: Tensor, flows: Tensor) -> Prediction:
        with autocast(self.device, self._dtype):
            return self._network(frames, flows)


class FeatureLoss(nn.Module):
    """The cosine distance between a learned projection of `fast`'s encoder features and `large`'s."""

    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Conv2d(channels, EMBEDDING_CHANNELS, 1) for channels in FEATURE_CHANNELS[-2:]
        )

    def forward(self, student_features: Sequence[Tensor], teacher_features: Sequence[Tensor]) -> Tensor:
        fine, coarse = (
            projection(features.float())
            for projection, features in zip(self.projections, student_features, strict=True)
        )
        target = teacher_features[0].float()
        return 1 - F.cosine_similarity(fine + resize_like(coarse, fine), target - target.mean((0, 2, 3), True)).mean()
