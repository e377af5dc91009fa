"""The records between keyframe selection and upsampling, in the order that the stages create them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import length_hint

from vidsal_cli.core.arrays import Array, DenseArray, Flow
from vidsal_cli.structures.frame import Frame


@dataclass(frozen=True)
class FrameGroup:
    """A frame that the network will see, and the frames up to the next such frame."""

    frame: Frame
    reference_frame: Frame
    """The previous keyframe. For a shot's first frame, the next keyframe, if there is one."""
    skipped: Iterable[Frame] = ()
    """For interpolation alone. A tuple; with `look_ahead=0`, an iterator over frames that have not yet been read."""


@dataclass(frozen=True)
class Keyframe:
    """A `FrameGroup` with its optical flow."""

    frame: Frame
    flow: Flow
    """From `frame` to the reference frame, at the estimator's size, camera motion included."""
    reference_index: int
    skipped: Iterable[Frame] = ()


@dataclass(frozen=True)
class KeyframeLogits:
    keyframe: Keyframe
    logits: DenseArray
    """(height, width) float32 that covers the whole frame, at any resolution."""
    intermediate_maps: dict[str, Array] = field(default_factory=dict)
    """See `SaliencyFrame`."""
    object_labels: Array | None = None
    """See `SaliencyFrame`."""

    @property
    def frame(self) -> Frame:
        return self.keyframe.frame

    @property
    def skipped(self) -> Iterable[Frame]:
        return self.keyframe.skipped


@dataclass(frozen=True)
class FrameLogits:
    """The logits of any frame, keyframe or not. The other fields are those of `SaliencyFrame`."""

    frame: Frame
    flow: Flow
    reference_index: int
    logits: DenseArray
    intermediate_maps: dict[str, Array] = field(default_factory=dict)
    object_labels: Array | None = None


type KeyframeBatch = list[Keyframe]
type LogitsBatch = list[KeyframeLogits]


def count_frames(group: FrameGroup | Keyframe | KeyframeLogits) -> int:
    """Return how many decoded frames `group` keeps in memory."""
    return 1 + length_hint(group.skipped)
