"""Every tuned parameter of mask propagation."""

from dataclasses import dataclass

from vidsal_cli.ops.image import Size


@dataclass(frozen=True)
class PropagationConfig:
    input_size: int = 672
    """Width and height of the crops that SAM receives: a multiple of 32. The cost grows faster than its square."""
    crop_margin: float = 0.14
    """Padding on each edge of the object's bounding box, as a fraction of that box's extent."""
    min_crop_fraction: float = 0.4
    """Of the frame's shorter edge."""

    window_seconds: float = 4.0
    """The duration that is buffered. Consecutive windows overlap by half."""
    max_buffered_frames: int = 192
    """Shortens the window at high frame rates, to bound memory."""
    max_track_count: int = 3
    """Bounds the cost. Further objects keep the saliency network's logits."""
    min_proposal_score: float = 0.05
    """The fraction of the salient area, averaged over the window, that an object must add to get a track."""
    candidate_count: int = 5
    """The most candidates for a track's conditioning frames, and the fewest keyframes for each."""
    max_conditioning_correction: float = 2.0
    """The most that SAM changes a logit of a conditioning mask. Its mask for a box often omits carried objects."""
    min_saliency: float = 0.3
    """The saliency probability below which the network contradicts a track."""

    @property
    def grid_size(self) -> Size:
        """The resolution at which masks of the whole frame are compared."""
        return self.input_size // 2, self.input_size // 2
