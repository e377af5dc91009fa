"""Propagation of one object's mask from frame to frame, through a crop that moves with the object."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from vidsal_cli.core.arrays import BACKGROUND_LOGIT, Logits, Mask
from vidsal_cli.core.streams import raise_if_cancelled
from vidsal_cli.models.mask_propagator import ImageEmbedding, MaskPropagator, MemoryBankEntry
from vidsal_cli.ops.boxes import Box, compute_padded_box, compute_roi, paste_box, resample_box
from vidsal_cli.ops.image import Size
from vidsal_cli.ops.masks import compute_mask_iou, dilate_map, select_overlapping_components
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.structures.frame import Frame


@dataclass(frozen=True)
class Crop:
    box: Box
    frame_size: Size

    def extract_logits(self, frame_logits: Logits, size: Size) -> Logits:
        """Resample the crop's part of `frame_logits`, which covers the frame, to `size`."""
        return resample_box(frame_logits, Box.from_size(self.frame_size), self.box, size)

    def paste_logits(self, crop_logits: Logits, size: Size) -> Logits:
        """Return logits of `size` that cover the frame, with background outside the crop."""
        return paste_box(crop_logits, self.box, self.frame_size, size, BACKGROUND_LOGIT)

    def contains_mask(self, mask: Mask, margin: float) -> bool:
        """Whether the crop contains the padded bounding box of `mask`. An empty mask needs the whole frame."""
        return self.box.contains_box(compute_padded_box(mask, self.frame_size, margin))


@dataclass(frozen=True)
class EncodedCrop:
    crop: Crop
    embedding: ImageEmbedding


@dataclass(frozen=True)
class TrackObservation:
    crop: Crop
    logits: Logits
    """Covers the crop."""
    mask: Mask
    """Covers the frame, at `PropagationConfig.grid_size`."""
    memory: MemoryBankEntry


@dataclass
class MaskTracker:
    """`saliency_logits`, where a method takes them, cover the frame at `config.grid_size`."""

    propagator: MaskPropagator
    config: PropagationConfig
    conditioning_memories: list[MemoryBankEntry] = field(default_factory=list)
    """The most reliable first."""

    def compute_crop(self, frame: Frame, mask: Mask, margin_scale: float = 1) -> Crop:
        """Return the crop around `mask`, which covers the frame at any resolution. An empty mask gives the frame."""
        config, size = self.config, frame.pixels.size
        margin, min_size = config.crop_margin * margin_scale, config.min_crop_fraction * min(size)
        # SAM's input is square. The square root of the aspect ratio balances distortion against wasted resolution.
        extents = compute_roi(mask, size, margin, min_size, math.inf).size
        return Crop(compute_roi(mask, size, margin, min_size, math.sqrt(max(extents) / min(extents))), size)

    def encode_crop(self, frame: Frame, crop: Crop) -> EncodedCrop:
        raise_if_cancelled()
        return EncodedCrop(crop, self.propagator.encode_image(frame.crop_and_resize(crop.box, self.config.input_size)))

    def predict_crop(self, encoded: EncodedCrop, history: Sequence[TrackObservation] = ()) -> TrackObservation:
        """`history` holds up to `SAM2_MAX_MEMORY_AGE` consecutive observations, the most recent first."""
        crop, embedding = encoded.crop, encoded.embedding
        recent_memories = {age: observation.memory for age, observation in enumerate(history, 1)}
        prediction = self.propagator.predict_from_memory(embedding, self.conditioning_memories, recent_memories)
        logits = prediction.logits
        memory = self.propagator.encode_memory(embedding, logits, prediction.object_pointer)
        return TrackObservation(crop, logits, crop.paste_logits(logits, self.config.grid_size) > 0, memory)

    def predict_next_frame(
        self, frame: Frame, history: Sequence[TrackObservation], saliency_logits: Logits | None = None
    ) -> TrackObservation:
        """Like `predict_crop`, with a crop chosen from `history`, which must not be empty."""
        crop = self._select_next_crop(frame, history[0], saliency_logits)
        observation = self.predict_crop(self.encode_crop(frame, crop), history)
        # An object that reaches the crop's edge, to within one grid cell, or is absent from it, may extend beyond it.
        if crop.contains_mask(dilate_mask(observation.mask), 0):
            return observation
        crop = self.compute_crop(frame, observation.mask, margin_scale=3)
        return self.predict_crop(self.encode_crop(frame, crop), history)

    def _select_next_crop(self, frame: Frame, previous: TrackObservation, saliency_logits: Logits | None) -> Crop:
        """Keep the previous crop while the margin is within a factor of 2, as each move makes the boundary flicker."""
        mask = previous.mask
        if saliency_logits is not None:
            mask = mask | select_overlapping_components(saliency_logits > 0, mask)
        is_reusable = (
            previous.crop.frame_size == frame.pixels.size
            and previous.crop.contains_mask(mask, self.config.crop_margin / 2)
            and previous.crop.box.area <= self.compute_crop(frame, mask, margin_scale=2).box.area
        )
        return previous.crop if is_reusable else self.compute_crop(frame, mask)


def is_same_object(first: Mask, second: Mask) -> bool:
    """Whether the masks share most of their union, the usual criterion for matching detections."""
    return compute_mask_iou(first, second) > 1 / 2


def dilate_mask(mask: Mask, radius: int = 1) -> Mask:
    return dilate_map(mask.view(np.uint8), radius).view(bool)


def convert_mask_to_logits(mask: Mask) -> Logits:
    """Return saturated logits. SAM was trained with binary masks on conditioning frames."""
    return np.where(mask, np.float32(-BACKGROUND_LOGIT), np.float32(BACKGROUND_LOGIT))
