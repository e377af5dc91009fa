"""Optical flow of training frames, estimated once and stored on disk."""

import hashlib
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from vidsal_cli.core.arrays import Flow
from vidsal_cli.core.atomic_files import write_atomically
from vidsal_cli.core.progress import ProgressFactory
from vidsal_cli.flow import create_flow_estimator
from vidsal_cli.media.images import read_image
from vidsal_cli.models.registry import FLOW_INPUT_SIZE
from vidsal_cli.ops.image import resize, resize_flow
from vidsal_cli.training.datasets import Example

FLOW_SIZE = (FLOW_INPUT_SIZE, FLOW_INPUT_SIZE)
ZERO_FLOW = np.zeros((*FLOW_SIZE, 2), np.float32)
_BATCH_SIZE = 8


@dataclass(frozen=True)
class FlowCache:
    directory: Path
    method: str

    def fill(self, examples: list[Example], device: str, create_progress: ProgressFactory) -> None:
        examples_by_path = {self._get_path(example): example for example in examples if example.neighbors}
        missing = [(path, example) for path, example in examples_by_path.items() if not path.exists()]
        estimator = create_flow_estimator(self.method, device)
        size = (estimator.input_size, estimator.input_size)
        with create_progress(f"{self.method} flow", len(missing)) as advance:
            for batch in batched(missing, _BATCH_SIZE, strict=False):
                frames = [resize(read_image(example.frame)[0], size) for _, example in batch]
                references = [resize(read_image(example.neighbors[0])[0], size) for _, example in batch]
                for (path, _), flow in zip(batch, estimator(frames, references), strict=True):
                    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                        np.save(file, resize_flow(flow, FLOW_SIZE).astype(np.float16))
                advance(len(batch))

    def read(self, example: Example) -> Flow:
        """Return the (160, 160, 2) float32 flow to the example's first neighbor, or zeros for a still."""
        return np.load(self._get_path(example)).astype(np.float32) if example.neighbors else ZERO_FLOW

    def _get_path(self, example: Example) -> Path:
        """The name is a hash of both frames, so an edited frame never gets stale flow."""
        digest = hashlib.sha256(example.frame.read_bytes() + example.neighbors[0].read_bytes()).hexdigest()
        return self.directory / self.method / f"{digest[:32]}.npy"
