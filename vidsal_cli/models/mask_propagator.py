"""The interface of a promptable video segmentation model. Importing this does not import torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from vidsal_cli.core.arrays import Array, Logits, Mask, RgbImage

type ImageEmbedding = Any
type MemoryBankEntry = Any
type ObjectPointer = Any
"""These three are opaque: callers store them and pass them back to the model that produced them."""


@dataclass(frozen=True)
class MaskPrediction:
    logits: Logits
    """Covers the encoded image, at any resolution."""
    object_pointer: ObjectPointer
    predicted_iou: float
    """The model's estimate of the mask's quality, in 0..1."""


class MaskPropagator(Protocol):
    """Stateless steps of mask propagation. The caller owns the memory bank, so one model serves many streams."""

    def encode_image(self, image: RgbImage) -> ImageEmbedding:
        """Encode a square image whose size is a multiple of 32."""

    def predict_from_prompt(
        self, embedding: ImageEmbedding, points: Array, labels: Array, box: Array | None, multimask: bool
    ) -> list[MaskPrediction]:
        """Segment the object that the prompt selects: one mask or, with `multimask`, several alternatives.

        `points` is (count, 2) x and y, and `labels` is (count,) bool, True for a point on the object. `box` is
        (4,) left, top, right and bottom. Coordinates are fractions of the image size.
        """

    def predict_from_mask(self, embedding: ImageEmbedding, mask: Mask) -> MaskPrediction:
        """Return `mask`, which has the encoded image's size, as a prediction with its object pointer."""

    def encode_memory(
        self, embedding: ImageEmbedding, logits: Logits, object_pointer: ObjectPointer
    ) -> MemoryBankEntry:
        """Encode the image with its object's `logits`, of any resolution. No positive logit means occlusion."""

    def predict_from_memory(
        self,
        embedding: ImageEmbedding,
        conditioning_memories: Sequence[MemoryBankEntry],
        recent_memories: Mapping[int, MemoryBankEntry],
    ) -> MaskPrediction:
        """Segment the object of the memories, which must come from images of the same size as `embedding`.

        `conditioning_memories` has the most reliable entry first. The keys of `recent_memories` are ages in frames,
        from 1 to `SAM2_MAX_MEMORY_AGE`.
        """
