"""The tracks of one shot, over a sliding window of keyframes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import takewhile

import numpy as np

from vidsal_cli.core.arrays import BACKGROUND_LOGIT, Logits, Mask
from vidsal_cli.models.mask_propagator import MaskPropagator
from vidsal_cli.models.sam2_spec import SAM2_MAX_MEMORY_AGE
from vidsal_cli.ops.image import get_size, resize, sigmoid
from vidsal_cli.stages.propagation.conditioning import select_conditioning_frames
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.stages.propagation.proposals import Proposal, find_proposals
from vidsal_cli.stages.propagation.tracker import MaskTracker, TrackObservation, dilate_mask
from vidsal_cli.structures.keyframes import KeyframeLogits, count_frames


@dataclass
class Track:
    id: int
    tracker: MaskTracker
    observations: list[TrackObservation]
    """By position in the window."""
    past_supports: list[float] = field(default_factory=list)
    """The supports in the keyframes that were emitted last, so that confirmation looks back as far as ahead."""


class TrackingWindow:
    def __init__(self, propagator: MaskPropagator, config: PropagationConfig, track_ids: Iterator[int]) -> None:
        self._propagator, self._config, self._track_ids = propagator, config, track_ids
        self.keyframes: list[KeyframeLogits] = []
        self._grid_logits: list[Logits] = []
        self._tracks: list[Track] = []

    def append_keyframe(self, keyframe: KeyframeLogits) -> None:
        self.keyframes.append(keyframe)
        self._grid_logits.append(resize(keyframe.logits, self._config.grid_size))

    def is_full(self) -> bool:
        if len(self.keyframes) < 2:
            return False
        return (
            self.keyframes[-1].frame.time_seconds - self.keyframes[0].frame.time_seconds >= self._config.window_seconds
            or sum(map(count_frames, self.keyframes)) >= self._config.max_buffered_frames
        )

    def emit_keyframes(self, count: int) -> Iterator[KeyframeLogits]:
        """Update the tracks over the whole window, then yield and remove its first `count` keyframes."""
        for track in self._tracks:
            self._propagate(track.tracker, track.observations, range(len(track.observations), len(self.keyframes)))
        proposals = self._start_tracks()
        self._tracks = self._confirm_tracks(count)
        for position in range(count):
            masks = [each.regions[position].mask for each in proposals if position in each.regions]
            yield self._compose_keyframe(position, self._unite_masks(masks))
        del self.keyframes[:count], self._grid_logits[:count]
        for track in self._tracks:
            del track.observations[:count]
        self._tracks = [track for track in self._tracks if any(each.mask.any() for each in track.observations)]

    def _propagate(self, tracker: MaskTracker, observations: list[TrackObservation], positions: Iterable[int]) -> None:
        """Append an observation for each of `positions`."""
        for position in positions:
            frame, history = self.keyframes[position].frame, observations[::-1][:SAM2_MAX_MEMORY_AGE]
            observations.append(tracker.predict_next_frame(frame, history, self._grid_logits[position]))

    def _start_tracks(self) -> list[Proposal]:
        """Return the proposals that qualify for a track but exceed `max_track_count`."""
        config = self._config
        while True:
            proposals = list(takewhile(lambda each: each.score >= config.min_proposal_score, self._find_proposals()))
            if not proposals or len(self._tracks) >= config.max_track_count:
                return proposals
            self._tracks.append(self._create_track(proposals[0]))

    def _create_track(self, proposal: Proposal) -> Track:
        tracker = MaskTracker(self._propagator, self._config)
        frames = [keyframe.frame for keyframe in self.keyframes]
        conditioning_frames = select_conditioning_frames(tracker, proposal, frames, self._grid_logits)
        tracker.conditioning_memories = [each.memory for each in conditioning_frames]
        start = conditioning_frames[0].position
        observations = [tracker.predict_crop(conditioning_frames[0].encoded)]
        self._propagate(tracker, observations, reversed(range(start)))
        observations.reverse()
        self._propagate(tracker, observations, range(start + 1, len(frames)))
        return Track(next(self._track_ids), tracker, observations)

    def _confirm_tracks(self, emitted_count: int) -> list[Track]:
        """Return the tracks that add salient pixels to the earlier ones, on average while they are visible."""
        confirmed: list[Track] = []
        for track in self._tracks:
            supports = {
                position: self._compute_support(observation.mask, position, confirmed)
                for position, observation in enumerate(track.observations)
                if observation.mask.any()
            }
            if supports and np.mean([*track.past_supports, *supports.values()]) >= self._config.min_proposal_score:
                track.past_supports = [support for position, support in supports.items() if position < emitted_count]
                confirmed.append(track)
        return confirmed

    def _compute_support(self, mask: Mask, position: int, earlier_tracks: Sequence[Track]) -> float:
        """Saliency in excess of `min_saliency`, summed over the pixels that `mask` adds, per pixel of `mask`."""
        added = mask & ~self._get_tracked_mask(position, earlier_tracks)
        excess = sigmoid(self._grid_logits[position][added]) - self._config.min_saliency
        return float(excess.sum() / np.count_nonzero(mask))

    def _find_proposals(self) -> list[Proposal]:
        tracked_masks = [self._get_tracked_mask(position, self._tracks) for position in range(len(self.keyframes))]
        return find_proposals([logits > 0 for logits in self._grid_logits], tracked_masks)

    def _get_tracked_mask(self, position: int, tracks: Sequence[Track]) -> Mask:
        return self._unite_masks(track.observations[position].mask for track in tracks)

    def _unite_masks(self, masks: Iterable[Mask]) -> Mask:
        return reduce(np.logical_or, masks, np.zeros(self._config.grid_size[::-1], bool))

    def _compose_keyframe(self, position: int, untracked_mask: Mask) -> KeyframeLogits:
        """Unite the tracks at the frame's size. `untracked_mask` keeps the network's logits."""
        keyframe, grid_size = self.keyframes[position], self._config.grid_size
        frame_size = keyframe.frame.pixels.size
        observations = [track.observations[position] for track in self._tracks]

        # The margin includes the soft edge, and closes the gap that `find_proposals` leaves beside a track.
        untracked_mask = dilate_mask(untracked_mask, 2)
        is_untracked = resize(untracked_mask.view(np.uint8), get_size(keyframe.logits)).view(bool)
        logits = resize(np.where(is_untracked, keyframe.logits, BACKGROUND_LOGIT), frame_size)
        logits = reduce(np.maximum, (each.crop.paste_logits(each.logits, frame_size) for each in observations), logits)

        # Clipping at 0 makes a tie of any overlap, which argmax resolves in favor of the earliest track.
        layers = [each.crop.paste_logits(each.logits, grid_size).clip(max=0) for each in observations]
        untracked_layer = np.where(
            untracked_mask & ~self._get_tracked_mask(position, self._tracks), 0, BACKGROUND_LOGIT
        )
        ids = np.array([0, *(track.id for track in self._tracks)], np.int32)
        return replace(keyframe, logits=logits, object_labels=ids[np.argmax([untracked_layer, *layers], 0)])
