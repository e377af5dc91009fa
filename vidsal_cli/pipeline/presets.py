"""The network and the stages of each model, and the public name of each optional stage."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from vidsal_cli.dense import DenseOps
from vidsal_cli.models.loader import ModelLoader
from vidsal_cli.models.protocols import Segmenter
from vidsal_cli.stages.blank_frames import BlankFrameStage
from vidsal_cli.stages.contour_snapping import ContourSnappingStage
from vidsal_cli.stages.keyframe_selection import KeyframeConfig
from vidsal_cli.stages.matting import MatteUpsampler
from vidsal_cli.stages.propagation import PropagationStage
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.stages.protocols import LogitsStage, Upsampler
from vidsal_cli.stages.roi_refinement import RoiRefinementConfig, RoiRefinementStage
from vidsal_cli.stages.temporal_filter import TemporalFilterConfig, TemporalFilterStage
from vidsal_cli.stages.upsampling import upsample_bilinear


@dataclass(frozen=True)
class StageContext:
    loader: ModelLoader
    segmenter: Segmenter
    """The preset's network."""
    ops: DenseOps


@dataclass(frozen=True)
class StageSpec[Stage]:
    name: str
    """As in `without=`, `--no-NAME` and `--json`."""
    create: Callable[[StageContext], Stage]
    """A disabled stage is not created, so it loads no weights."""
    context_keyframes: int | None = 0
    """How many keyframe intervals on each side influence an output. None is unbounded."""
    requires_host_logits: bool = False
    """Whether the stage is written on NumPy arrays, and not on `DenseOps`."""


def _define_roi_refinement(config: RoiRefinementConfig) -> StageSpec[LogitsStage]:
    return StageSpec("closer", lambda context: RoiRefinementStage(context.segmenter, context.ops, config))


TEMPORAL_FILTER = StageSpec[LogitsStage](
    "stabilise", lambda context: TemporalFilterStage(context.ops), context_keyframes=1
)
FAST_TEMPORAL_FILTER = replace(
    TEMPORAL_FILTER, create=lambda context: TemporalFilterStage(context.ops, TemporalFilterConfig(gain=1.8, stride=2))
)
BLANK_FRAMES = StageSpec[LogitsStage]("cuts", lambda context: BlankFrameStage())
PROPAGATION = StageSpec[LogitsStage](
    "consensus",
    lambda context: PropagationStage(context.loader.load_sam(), PropagationConfig(input_size=512)),
    context_keyframes=None,
    requires_host_logits=True,
)
CONTOUR_SNAPPING = StageSpec[LogitsStage](
    "snap", lambda context: ContourSnappingStage(context.loader.load_segmenter("contours")), requires_host_logits=True
)
MATTE_UPSAMPLING = StageSpec[Upsampler](
    "edges", lambda context: MatteUpsampler(context.loader.load_matte_predictor(context.ops))
)
BILINEAR_UPSAMPLING = StageSpec[Upsampler]("upsampling", lambda context: upsample_bilinear)


@dataclass(frozen=True)
class PipelinePreset:
    architecture: str
    """The name in `MODEL_SPECS`, unless the user's own network replaces it."""
    logits_stages: tuple[StageSpec[LogitsStage], ...] = ()
    upsampling: StageSpec[Upsampler] = BILINEAR_UPSAMPLING
    keyframes: KeyframeConfig | None = None
    """None makes every frame a keyframe."""
    detects_shots: bool = True

    def get_context_seconds(self, frame_rate: Fraction) -> Fraction | None:
        """Return how far before and after a frame the source can influence its map, or None if that is unbounded."""
        contexts = [stage.context_keyframes for stage in self.logits_stages]
        if None in contexts:
            return None
        interval = 1 / frame_rate + (self.keyframes.max_interval_seconds if self.keyframes else 0)
        # One interval reaches the keyframe grid, and the next supplies a reference frame for the flow.
        return (2 + sum(filter(None, contexts))) * interval

    def remove_stages(self, names: frozenset[str]) -> PipelinePreset:
        """Disable stages by name. "stabilise" also stands for keyframe skipping, and "cuts" for shot detection."""
        return replace(
            self,
            logits_stages=tuple(stage for stage in self.logits_stages if stage.name not in names),
            upsampling=BILINEAR_UPSAMPLING if self.upsampling.name in names else self.upsampling,
            keyframes=None if TEMPORAL_FILTER.name in names else self.keyframes,
            detects_shots=BLANK_FRAMES.name not in names,
        )


_LARGE_STAGES = (_define_roi_refinement(RoiRefinementConfig(input_size=320)), TEMPORAL_FILTER, BLANK_FRAMES)

PRESETS = {
    "fast": PipelinePreset(
        "fast",
        (_define_roi_refinement(RoiRefinementConfig(input_size=256, margin=0)), FAST_TEMPORAL_FILTER, BLANK_FRAMES),
        MATTE_UPSAMPLING,
        KeyframeConfig(),
    ),
    "large": PipelinePreset("large", _LARGE_STAGES, MATTE_UPSAMPLING, KeyframeConfig()),
    "best": PipelinePreset("large", (*_LARGE_STAGES, PROPAGATION), keyframes=KeyframeConfig(min_mean_change=0.5)),
    "paper": PipelinePreset("paper", (CONTOUR_SNAPPING,)),
}

EXTERNAL_MODEL = "onnx"
EXTERNAL_PRESET = PipelinePreset(
    EXTERNAL_MODEL,
    (_define_roi_refinement(RoiRefinementConfig()), TEMPORAL_FILTER, BLANK_FRAMES),
    keyframes=KeyframeConfig(),
)
"""For the user's own network. No stage of it loads bundled weights, whose terms are non-commercial."""
