"""Selection of a new track's conditioning frames from a proposal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from vidsal_cli.core.arrays import BACKGROUND_LOGIT, Logits, Mask
from vidsal_cli.core.streams import raise_if_cancelled
from vidsal_cli.models.mask_propagator import MemoryBankEntry
from vidsal_cli.ops.boxes import Box, get_bounding_box
from vidsal_cli.ops.image import resize, sigmoid
from vidsal_cli.ops.masks import compute_mask_iou
from vidsal_cli.stages.propagation.proposals import Proposal, Region
from vidsal_cli.stages.propagation.tracker import EncodedCrop, MaskTracker, convert_mask_to_logits, is_same_object
from vidsal_cli.structures.frame import Frame


@dataclass(frozen=True, eq=False)
class ConditioningFrame:
    position: int
    """In the window."""
    encoded: EncodedCrop
    mask: Mask
    """Covers the frame, at `PropagationConfig.grid_size`."""
    memory: MemoryBankEntry


def select_conditioning_frames(
    tracker: MaskTracker, proposal: Proposal, frames: Sequence[Frame], saliency_logits: Sequence[Logits]
) -> list[ConditioningFrame]:
    """Return the candidate whose memory best predicts the other candidates' regions, then runners-up that agree.

    `frames` and `saliency_logits` cover the window. Each candidate is the most confident region of an equal part of
    the proposal.
    """
    config, regions = tracker.config, proposal.regions

    def compute_confidence(position: int) -> float:
        region = regions[position]
        return region.novelty * float(sigmoid(saliency_logits[position][region.mask]).mean())

    def predict_mask(source: ConditioningFrame, target: ConditioningFrame) -> Mask:
        raise_if_cancelled()
        logits = tracker.propagator.predict_from_memory(target.encoded.embedding, [source.memory], {}).logits
        return target.encoded.crop.paste_logits(logits, config.grid_size) > 0

    candidate_count = min(config.candidate_count, math.ceil(len(regions) / config.candidate_count))
    positions = [max(part.tolist(), key=compute_confidence) for part in np.array_split(list(regions), candidate_count)]
    candidates = [
        _create_candidate(tracker, each, frames[each], saliency_logits[each], regions[each]) for each in positions
    ]
    predicted = {pair: predict_mask(*pair) for pair in permutations(candidates, 2)}

    def compute_agreement(source: ConditioningFrame) -> float:
        targets = (target for target in candidates if target is not source)
        return sum(compute_mask_iou(predicted[source, target], regions[target.position].mask) for target in targets)

    best, *others = sorted(candidates, key=compute_agreement, reverse=True)
    better_half = others[: len(others) // 2]
    return [best, *(each for each in better_half if is_same_object(predicted[best, each], each.mask))]


def _create_candidate(
    tracker: MaskTracker, position: int, frame: Frame, saliency_logits: Logits, region: Region
) -> ConditioningFrame:
    """Fuse the region with SAM's mask for its box. From the region alone, SAM would reproduce its coarse boundary."""
    config, propagator, region_mask = tracker.config, tracker.propagator, region.mask
    encoded = tracker.encode_crop(frame, tracker.compute_crop(frame, region_mask))
    region_logits = np.where(region_mask | (saliency_logits < 0), saliency_logits, BACKGROUND_LOGIT)
    size = config.input_size, config.input_size
    logits = encoded.crop.extract_logits(region_logits, size)
    box = np.array(get_bounding_box(logits > 0) or Box.from_size(size)) / config.input_size
    predictions = [
        prediction
        for multimask in (False, True)
        for prediction in propagator.predict_from_prompt(
            encoded.embedding, np.empty((0, 2)), np.empty(0, bool), box, multimask
        )
    ]
    prediction = max(predictions, key=lambda each: compute_mask_iou(resize(each.logits, size) > 0, logits > 0))
    if is_same_object((correction := resize(prediction.logits, size)) > 0, logits > 0):
        logits += correction.clip(-config.max_conditioning_correction, config.max_conditioning_correction)
    memory = propagator.encode_memory(encoded.embedding, convert_mask_to_logits(logits > 0), prediction.object_pointer)
    return ConditioningFrame(position, encoded, encoded.crop.paste_logits(logits, config.grid_size) > 0, memory)
