"""The options that determine the content of a job's outputs."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from vidsal_cli.core.errors import UsageError
from vidsal_cli.models.sam2_spec import SAM_FILES
from vidsal_cli.pipeline.config import ModelConfig
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.stages.postprocess_config import PostprocessConfig
from vidsal_cli.structures.prompt import Prompt
from vidsal_cli.structures.time_range import DEFAULT_FRAME_RATE, TimeRange


@dataclass(frozen=True)
class JobConfig:
    model: ModelConfig = field(default_factory=ModelConfig)
    render: RenderConfig = field(default_factory=RenderConfig)
    postprocess: PostprocessConfig = field(default_factory=PostprocessConfig)
    time_range: TimeRange = field(default_factory=TimeRange)
    prompt: Prompt | None = None
    from_maps: Path | None = None
    """Saved maps that replace the model."""
    frame_rate: Fraction = DEFAULT_FRAME_RATE
    """Frames per second of a source without timestamps."""

    def __post_init__(self) -> None:
        if self.from_maps and (self.prompt or self.model != ModelConfig(device=self.model.device)):
            raise UsageError("`from_maps` runs no model, so it cannot be combined with a prompt or a model's options")

    @property
    def input_paths(self) -> list[Path]:
        """The paths that the options name, which a job reads in addition to its source."""
        sam_files = [self.model.sam / name for name in SAM_FILES] if self.model.sam else []
        optional_paths = (self.render.background, self.from_maps, self.prompt and self.prompt.mask)
        return [*self.model.weights, *sam_files, *(path for path in optional_paths if isinstance(path, Path))]
