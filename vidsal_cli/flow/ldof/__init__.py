"""Large displacement optical flow (Brox and Malik, 2011), in torch, for any device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vidsal_cli.core.accelerators import run_in_device_memory
from vidsal_cli.core.arrays import Array, Flow, RgbImage
from vidsal_cli.flow.ldof.filters import apply_gaussian_filter
from vidsal_cli.flow.ldof.matching import match_descriptors
from vidsal_cli.flow.ldof.solver import solve_flow

_PRESMOOTHING_SIGMA = 0.8


class Ldof:
    input_size, thread_count = 256, 1

    def __init__(self, device: str) -> None:
        self._device = device
        self.batch_size = 4 if device == "cpu" else 16

    def __call__(self, images: Sequence[RgbImage], reference_images: Sequence[RgbImage]) -> list[Flow]:
        return run_in_device_memory(self._run_batch, (np.stack(images), np.stack(reference_images)), self._device)

    @torch.inference_mode()
    def _run_batch(self, images: Array, reference_images: Array) -> list[Flow]:
        first, second = self._upload_and_smooth(images), self._upload_and_smooth(reference_images)
        flows = solve_flow(first, second, match_descriptors(first, second))
        return list(flows.permute(0, 2, 3, 1).contiguous().cpu().numpy())

    def _upload_and_smooth(self, images: Array) -> Tensor:
        batch = torch.from_numpy(images).to(self._device).permute(0, 3, 1, 2)
        return apply_gaussian_filter(batch.contiguous().float(), _PRESMOOTHING_SIGMA)
