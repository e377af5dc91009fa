"""Builders of the records that the stages exchange."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.dense import OPENCV_OPS
from vidsal_cli.media.array_reader import read_array_frames
from vidsal_cli.structures.keyframes import Keyframe, KeyframeLogits

ZERO_FLOW = np.zeros((160, 160, 2), np.float32)


def make_frames(images, frame_rate=24):
    return list(read_array_frames(images, Fraction(frame_rate)))


def mask_to_logits(mask):
    return np.float32(mask) * 12 - 6


def make_keyframe_logits(frame, logits, flow=ZERO_FLOW, skipped=(), shot=0):
    return KeyframeLogits(Keyframe(replace(frame, shot=shot), flow, frame.index - 1, tuple(skipped)), logits)


def run_stage(stage, items, look_ahead=6):
    return list(stage((item for item in items), StreamExecutor(look_ahead)))


def upsample_frame(upsampler, frame, logits):
    return upsampler(OPENCV_OPS, [frame], logits[None])[0]
