"""A `MaskPropagator` that tracks a gray level, and scenes of discs with distinct gray levels."""

import weakref
from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

from vidsal_cli.media.array_reader import read_array_frames
from vidsal_cli.models.mask_propagator import MaskPrediction
from vidsal_cli.ops.image import resize

FRAME_SIZE = (200, 120)
FRAME_RATE = 12
_MASK_SIZE = 128


@dataclass(eq=False)
class FakeMemory:
    level: int | None


class FakePropagator:
    def __init__(self):
        self.input_sizes, self.live_memories = [], weakref.WeakSet()

    def encode_image(self, image):
        self.input_sizes.append(len(image))
        # Averaging would blend the boundary into other levels, and shrink the object.
        return cv2.resize(image[..., 0], (_MASK_SIZE, _MASK_SIZE), interpolation=cv2.INTER_NEAREST_EXACT)

    def predict_from_prompt(self, embedding, points, labels, box, multimask):
        if box is None:
            columns, rows = (points[labels] * _MASK_SIZE).astype(int).T
            return [_segment_level(embedding, embedding[rows[0], columns[0]])]
        left, top, right, bottom = np.rint(box * _MASK_SIZE).astype(int)
        return [_segment_level(embedding, np.median(embedding[top : bottom + 1, left : right + 1]))]

    def predict_from_mask(self, embedding, mask):
        return MaskPrediction(np.float32(mask * 16 - 8), None, 1)

    def encode_memory(self, embedding, logits, object_pointer):
        levels = embedding[resize(logits, (_MASK_SIZE, _MASK_SIZE)) > 0]
        self.live_memories.add(memory := FakeMemory(int(np.bincount(levels).argmax()) if levels.size else None))
        return memory

    def predict_from_memory(self, embedding, conditioning_memories, recent_memories):
        return _segment_level(embedding, conditioning_memories[0].level)


def _segment_level(embedding, level):
    """Level 0 is the background, which is never an object."""
    mask = cv2.medianBlur(cv2.inRange(embedding, max(int(level) - 19, 20), int(level) + 19), 3)
    return MaskPrediction(np.float32(mask) / 16 - 8, None, 1)


def draw_disc(x, y=60, radius=16):
    return cv2.circle(np.zeros(FRAME_SIZE[::-1], np.uint8), (int(x), y), radius, 1, -1) > 0


EMPTY_MASK = draw_disc(-99)


def render_frames(object_masks):
    """`object_masks` has a list of up to 5 masks for each frame. An earlier mask occludes a later one."""
    planes = (np.select(masks, [240 - 40 * index for index in range(len(masks))]) for masks in object_masks)
    return read_array_frames((np.dstack([plane.astype(np.uint8)] * 3) for plane in planes), Fraction(FRAME_RATE))
