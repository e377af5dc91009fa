"""Conversion of a user's prompt to a track's conditioning frame."""

from dataclasses import replace

import numpy as np

from vidsal_cli.core.arrays import Mask
from vidsal_cli.core.errors import UsageError
from vidsal_cli.models.mask_propagator import MaskPrediction, MaskPropagator
from vidsal_cli.models.sam2_spec import SAM2_NATIVE_SIZE
from vidsal_cli.ops.boxes import Box
from vidsal_cli.ops.image import get_size, resize
from vidsal_cli.ops.masks import compute_mask_iou
from vidsal_cli.stages.propagation.tracker import (
    Crop,
    EncodedCrop,
    MaskTracker,
    TrackObservation,
    convert_mask_to_logits,
    is_same_object,
)
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.prompt import Prompt


def condition_on_prompt(tracker: MaskTracker, frame: Frame, prompt: Prompt, mask: Mask | None) -> TrackObservation:
    """Set `tracker.conditioning_memories`, and return the observation of `frame`. `mask` holds `prompt.mask`."""
    propagator, frame_size = tracker.propagator, frame.pixels.size
    prompt.validate_frame_size(frame_size)
    if mask is None:
        encoded, prediction = _segment_points_and_box(tracker, frame, prompt)
        logits = prediction.logits
    else:
        _validate_mask(prompt, mask, frame)
        encoded = tracker.encode_crop(frame, tracker.compute_crop(frame, mask))
        logits = convert_mask_to_logits(mask[encoded.crop.box.slices])
        prediction = propagator.predict_from_mask(
            encoded.embedding, resize(logits, (tracker.config.input_size,) * 2) > 0
        )
    conditioning_logits = convert_mask_to_logits(resize(logits, (tracker.config.input_size,) * 2) > 0)
    memory = propagator.encode_memory(encoded.embedding, conditioning_logits, prediction.object_pointer)
    tracker.conditioning_memories = [memory]
    return TrackObservation(
        encoded.crop, logits, encoded.crop.paste_logits(logits, tracker.config.grid_size) > 0, memory
    )


def _validate_mask(prompt: Prompt, mask: Mask, frame: Frame) -> None:
    if get_size(mask) != frame.pixels.size:
        mask_size, frame_size = (f"{width}×{height}" for width, height in (get_size(mask), frame.pixels.size))
        raise UsageError(f"`prompt_mask` {prompt.mask} is {mask_size}, but the frame is {frame_size}")
    if not mask.any():
        raise UsageError(f"`prompt_mask` {prompt.mask} has no foreground pixel")


def _segment_points_and_box(tracker: MaskTracker, frame: Frame, prompt: Prompt) -> tuple[EncodedCrop, MaskPrediction]:
    """Select the object in the whole frame, where SAM has its context, then refine its boundary in a crop."""
    propagator, frame_size = tracker.propagator, frame.pixels.size
    whole_frame = Crop(Box.from_size(frame_size), frame_size)
    embedding = propagator.encode_image(frame.crop_and_resize(whole_frame.box, SAM2_NATIVE_SIZE))
    # As in SAM's training, only a single point is ambiguous enough to need alternative masks.
    is_ambiguous = len(prompt.points) == 1 and not prompt.exclude_points and not prompt.box
    predictions = _predict_in_crop(propagator, EncodedCrop(whole_frame, embedding), prompt, is_ambiguous)
    coarse_logits = max(predictions, key=lambda each: each.predicted_iou).logits
    if coarse_logits.max() <= 0:
        raise UsageError(f"the prompt selects no object in frame {frame.index}: add `points` or give a `box`")

    encoded = tracker.encode_crop(frame, tracker.compute_crop(frame, coarse_logits > 0))
    predictions = [
        each for multimask in (False, True) for each in _predict_in_crop(propagator, encoded, prompt, multimask)
    ]
    coarse_logits = encoded.crop.extract_logits(coarse_logits, get_size(predictions[0].logits))
    refined = max(predictions, key=lambda each: compute_mask_iou(each.logits > 0, coarse_logits > 0))
    is_match = is_same_object(refined.logits > 0, coarse_logits > 0)
    return encoded, refined if is_match else replace(refined, logits=coarse_logits)


def _predict_in_crop(
    propagator: MaskPropagator, encoded: EncodedCrop, prompt: Prompt, multimask: bool
) -> list[MaskPrediction]:
    """Points outside the crop are omitted, and the box is clipped to it."""
    origin, size = encoded.crop.box[:2], encoded.crop.box.size
    points = (np.reshape([*prompt.points, *prompt.exclude_points], (-1, 2)) - origin) / size
    labels = np.arange(len(points)) < len(prompt.points)
    is_inside = ((points >= 0) & (points < 1)).all(1)
    box = ((np.reshape(prompt.box, (2, 2)) - origin) / size).clip(0, 1).ravel() if prompt.box else None
    if box is None and not is_inside.any():
        box = np.array([0, 0, 1, 1])
    return propagator.predict_from_prompt(encoded.embedding, points[is_inside], labels[is_inside], box, multimask)
