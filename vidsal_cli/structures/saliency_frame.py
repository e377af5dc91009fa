"""The pipeline's output for one frame."""

from dataclasses import dataclass, field

from vidsal_cli.core.arrays import Array, Flow, Uint8Plane
from vidsal_cli.structures.frame import Frame


@dataclass(frozen=True)
class SalientObject:
    """One salient region, in frame pixels. Pixel (0, 0) spans 0..1 on both axes."""

    id: int
    box: tuple[int, int, int, int]
    """Left, top, right and bottom."""
    centre: tuple[float, float]
    area: int
    score: float
    """The mean saliency, in 0..1."""


@dataclass(frozen=True)
class SaliencyFrame:
    frame: Frame
    flow: Flow
    """From `frame` to frame `reference_index`, at the estimator's size, camera motion included."""
    reference_index: int
    saliency_map: Uint8Plane
    """S_t at the frame's size, in 0..255."""
    intermediate_maps: dict[str, Array] = field(default_factory=dict)
    """Low-resolution uint8 images by the paper's names (OP, SMP_n, SA, SC), if the stream requests them."""
    objects: tuple[SalientObject, ...] = ()
    """In descending order of area, if the stream requests them."""
    object_labels: Array | None = None
    """(h, w) integer identities within the shot, 0 for background, at any resolution, if the model tracks objects."""
