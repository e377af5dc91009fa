"""Disk caches of the networks' outputs, so that a sweep recomputes only what a variant changes."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from vidsal_cli.models.mask_propagator import MaskPrediction, MaskPropagator
from vidsal_cli.models.protocols import Segmentation, Segmenter


def compute_digest(*parts: Any) -> str:
    encoded = (part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode() for part in parts)
    return hashlib.sha256(b"".join(encoded)).hexdigest()


def cache_logits(segmenter: Segmenter, directory: Path, pixel_counts: list[int]) -> None:
    """Store each pass of `segmenter` in `directory`, and append its pixel count to `pixel_counts`."""
    predict_logits = segmenter.predict_logits
    directory.mkdir(parents=True, exist_ok=True)

    def predict_cached_logits(images: np.ndarray, flows: np.ndarray, _: bool = False) -> list[Segmentation]:
        pixel_counts.append(images[..., 0].size)
        path = directory / f"{compute_digest(images, flows)}.npy"
        if not path.exists():
            np.save(path, np.array([output.logits for output in predict_logits(images, flows)], np.float16))
        return [Segmentation(logits, {}) for logits in np.load(path).astype(np.float32)]

    segmenter.predict_logits = predict_cached_logits


class LazyValue(NamedTuple):
    digest: str
    """Of the inputs."""
    compute: Callable[[], Any]


class CachedPropagator:
    """A `MaskPropagator` that stores its predictions. Embeddings and memories are computed only on a cache miss."""

    def __init__(self, propagator: MaskPropagator, directory: Path, pixel_counts: list[int]) -> None:
        self._propagator, self._directory, self._pixel_counts = propagator, directory, pixel_counts
        directory.mkdir(parents=True, exist_ok=True)

    def encode_image(self, image: np.ndarray) -> LazyValue:
        self._pixel_counts.append(image[..., 0].size)
        return LazyValue(compute_digest(image), cache(lambda: self._propagator.encode_image(image)))

    def encode_memory(self, embedding: LazyValue, logits: np.ndarray, object_pointer: np.ndarray) -> LazyValue:
        def compute_memory() -> Any:
            return self._propagator.encode_memory(embedding.compute(), logits, torch.from_numpy(object_pointer))

        return LazyValue(compute_digest(embedding.digest, logits, object_pointer), cache(compute_memory))

    def predict_from_prompt(self, embedding: LazyValue, *prompt: Any) -> list[MaskPrediction]:
        digest = compute_digest(embedding.digest, *prompt)
        return self._load_predictions(
            digest, lambda: self._propagator.predict_from_prompt(embedding.compute(), *prompt)
        )

    def predict_from_memory(
        self, embedding: LazyValue, conditioning_memories: Sequence[LazyValue], recent_memories: Mapping[int, LazyValue]
    ) -> MaskPrediction:
        def predict() -> list[MaskPrediction]:
            conditioning = [memory.compute() for memory in conditioning_memories]
            recent = {age: memory.compute() for age, memory in recent_memories.items()}
            return [self._propagator.predict_from_memory(embedding.compute(), conditioning, recent)]

        digests = (value.digest for value in (embedding, *conditioning_memories, *recent_memories.values()))
        return self._load_predictions(compute_digest(*digests, list(recent_memories)), predict)[0]

    def _load_predictions(self, digest: str, predict: Callable[[], list[MaskPrediction]]) -> list[MaskPrediction]:
        if not (path := self._directory / f"{digest}.npz").exists():
            rows = ((each.logits, each.object_pointer.numpy(), each.predicted_iou) for each in predict())
            np.savez(path, *zip(*rows, strict=True))
        with np.load(path) as columns:
            return [MaskPrediction(*row) for row in zip(*columns.values(), strict=True)]
