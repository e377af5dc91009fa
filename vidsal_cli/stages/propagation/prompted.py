"""Propagation of a user's prompt forwards and backwards through its shot, with no saliency network."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from tempfile import TemporaryFile

import cv2
import numpy as np

from vidsal_cli.core.arrays import BACKGROUND_LOGIT, Logits, Mask
from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.streams import close_iterator, raise_if_cancelled
from vidsal_cli.models.mask_propagator import MaskPropagator
from vidsal_cli.models.sam2_spec import SAM2_MAX_MEMORY_AGE, SAM2_NATIVE_SIZE
from vidsal_cli.ops.boxes import Box
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.stages.propagation.disk_stack import DiskStack
from vidsal_cli.stages.propagation.prompt_conditioning import condition_on_prompt
from vidsal_cli.stages.propagation.tracker import Crop, MaskTracker, TrackObservation
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.prompt import Prompt

_MAX_SPOOLED_SIZE = 2 * SAM2_NATIVE_SIZE
"""The longer edge, in pixels, of the frames that are stored for the backward pass."""


@dataclass(frozen=True)
class _TimedLogits:
    time_seconds: Fraction
    crop: Crop
    logits: Logits


def propagate_prompt(
    frames: Iterable[Frame],
    read_source: Callable[[], Iterable[Frame]] | None,
    prompt: Prompt,
    prompt_mask: Mask | None,
    propagator: MaskPropagator,
    config: PropagationConfig = PropagationConfig(),
) -> Generator[tuple[Frame, Logits]]:
    """Yield each of `frames` with logits of its size. They are all background outside the prompt's shot.

    `frames` is any time range of the source, and `read_source` decodes the whole source again, with `Frame.shot` set.
    If it is None, the prompt must be on the first of `frames`, whose `shot` is then used. `prompt_mask` is the
    content of `prompt.mask`. An invalid prompt raises `UsageError` before the first output.
    """
    with ExitStack() as resources:
        resources.callback(close_iterator, frames)
        iterator = iter(frames)
        if (frame := next(iterator, None)) is None:
            return
        if read_source:
            source = read_source()
            resources.callback(close_iterator, source)
        else:
            _validate_first_frame_prompt(prompt, frame)
            # The loop below requests no prediction beyond its current frame, so this needs no buffer.
            source = iter(lambda: frame, None)
        tracker = MaskTracker(propagator, config)
        predictions = _predict_shot(iter(source), prompt, prompt_mask, tracker, frame.time_seconds)
        resources.enter_context(closing(predictions))
        prediction = next(predictions, None)
        while frame is not None:
            while prediction and prediction.time_seconds < frame.time_seconds:
                prediction = next(predictions, None)
            if prediction and prediction.time_seconds == frame.time_seconds:
                yield frame, prediction.crop.paste_logits(prediction.logits, frame.pixels.size)
            else:
                yield frame, np.full(frame.pixels.size[::-1], BACKGROUND_LOGIT, np.float32)
            frame = next(iterator, None)


def _validate_first_frame_prompt(prompt: Prompt, frame: Frame) -> None:
    time_seconds = prompt.time_seconds
    if time_seconds is not None and not 0 <= frame.time_seconds - time_seconds < frame.duration_seconds:
        raise UsageError(
            f"`prompt_time` {float(time_seconds):g} s needs a source that can be read twice: "
            f"on a pipe or an iterator, only the first frame, at {float(frame.time_seconds):g} s, can be prompted"
        )


def _predict_shot(
    source: Iterator[Frame], prompt: Prompt, prompt_mask: Mask | None, tracker: MaskTracker, start_seconds: Fraction
) -> Generator[_TimedLogits]:
    """Yield predictions in time order, for the prompt's shot. The backward pass stops at `start_seconds`."""
    with TemporaryFile() as frame_file, TemporaryFile() as logits_file:
        frame_stack, logits_stack = DiskStack(frame_file), DiskStack(logits_file)
        prompt_frame = _spool_until_prompt(source, prompt.time_seconds or Fraction(0), start_seconds, frame_stack)
        first = condition_on_prompt(tracker, prompt_frame, prompt, prompt_mask)
        for each in _track_frames(tracker, first, _pop_frames(frame_stack)):
            logits_stack.push_record(
                time=str(each.time_seconds),
                box=each.crop.box,
                frame_size=each.crop.frame_size,
                logits=each.logits.astype(np.float16),
            )
        while logits_stack:
            record = logits_stack.pop_record()
            crop = Crop(Box(*record["box"].tolist()), tuple(record["frame_size"].tolist()))
            yield _TimedLogits(Fraction(record["time"].item()), crop, record["logits"].astype(np.float32))
    yield _TimedLogits(prompt_frame.time_seconds, first.crop, first.logits)
    yield from _track_frames(tracker, first, takewhile(lambda frame: frame.shot == prompt_frame.shot, source))


def _track_frames(tracker: MaskTracker, first: TrackObservation, frames: Iterable[Frame]) -> Iterator[_TimedLogits]:
    history = deque([first], SAM2_MAX_MEMORY_AGE)
    for frame in frames:
        history.appendleft(observation := tracker.predict_next_frame(frame, history))
        yield _TimedLogits(frame.time_seconds, observation.crop, observation.logits)


def _spool_until_prompt(
    source: Iterator[Frame], prompt_seconds: Fraction, start_seconds: Fraction, stack: DiskStack
) -> Frame:
    """Return the prompt's frame, and leave on `stack` the earlier frames of its shot, from `start_seconds` on.

    Decoding once and storing JPEGs takes linear time in any container, whereas seeking backwards needs an index.
    """
    previous = None
    for frame in source:
        raise_if_cancelled()
        if previous and previous.shot != frame.shot:
            stack.clear_records()
        elif previous and previous.time_seconds >= start_seconds:
            _push_frame(stack, previous)
        if frame.time_seconds >= prompt_seconds:
            return frame
        previous = frame
    end_seconds = previous.time_seconds + previous.duration_seconds if previous else 0
    if previous and prompt_seconds < end_seconds:
        return previous
    raise UsageError(
        f"`prompt_time` {float(prompt_seconds):g} s is outside the clip, which ends at {float(end_seconds):g} s"
    )


def _push_frame(stack: DiskStack, frame: Frame) -> None:
    width, height = frame.pixels.size
    scale = min(_MAX_SPOOLED_SIZE / max(width, height), 1)
    rgb = frame.display_pixels.resize_to_rgb((max(round(width * scale), 1), max(round(height * scale), 1)))
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
    stack.push_record(index=frame.index, times=[str(frame.time_seconds), str(frame.duration_seconds)], jpeg=jpeg)


def _pop_frames(stack: DiskStack) -> Iterator[Frame]:
    while stack:
        record = stack.pop_record()
        time_seconds, duration_seconds = map(Fraction, record["times"])
        rgb = np.asarray(cv2.imdecode(record["jpeg"], cv2.IMREAD_COLOR_RGB))
        yield Frame(int(record["index"]), "", time_seconds, duration_seconds, Pixels((rgb,)))
