"""The configuration of a pipeline and of a stream. Importing this does not import OpenCV."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vidsal_cli.core.errors import UsageError
from vidsal_cli.flow import FLOW_METHODS
from vidsal_cli.models.devices import validate_device_name
from vidsal_cli.models.normalization import NORMALIZATIONS as NORMALIZATIONS
from vidsal_cli.stages.postprocess_config import PostprocessConfig
from vidsal_cli.structures.prompt import Prompt

if TYPE_CHECKING:
    from vidsal_cli.structures.frame import Frame

DEFAULT_LOOK_AHEAD = 6
MODEL_NAMES = ("fast", "large", "best", "paper")
PROMPT_MODEL = "sam"
"""SAM 2.1 alone, which needs a prompt. The models of `MODEL_NAMES` accept none."""
STAGE_NAMES = ("snap", "closer", "stabilise", "cuts", "consensus", "edges")
"""The public names of the optional stages. `pipeline.presets` maps them to their implementations."""


@dataclass(frozen=True)
class ModelConfig:
    model: str | None = None
    """By default, the architecture of `weights`, or else `large` on a GPU and `fast` on a CPU."""
    weights: tuple[Path, ...] = ()
    """Files that replace the bundled weights. Each names its architecture, or is the user's own .onnx network."""
    flow: str | None = None
    """By default, the architecture's own method."""
    device: str = "auto"
    without: frozenset[str] = frozenset()
    """The disabled stages, from `STAGE_NAMES`."""
    sam: Path | None = None
    """A directory with SAM 2.1, which replaces the download."""
    normalization: str | None = None
    """Of the input of an .onnx network, from `NORMALIZATIONS`."""

    @property
    def external_graph(self) -> Path | None:
        """The user's own network, if `weights` has one."""
        return next((path for path in self.weights if path.suffix.lower() == ".onnx"), None)

    def __post_init__(self) -> None:
        validate_device_name(self.device)
        if self.sam and self.model not in ("best", PROMPT_MODEL):
            raise UsageError("`sam` requires `model` best, or a prompt")
        _validate_choice("model", self.model, (*MODEL_NAMES, PROMPT_MODEL))
        _validate_choice("flow method", self.flow, tuple(FLOW_METHODS))
        _validate_choice("normalization", self.normalization, tuple(NORMALIZATIONS))
        if self.external_graph:
            if len(self.weights) > 1 or self.model not in (None, "best"):
                raise UsageError(
                    f"{self.external_graph} replaces the network: give no other `weights`, and no `model` but best"
                )
            if self.device not in ("auto", "cpu") and self.model != "best":
                raise UsageError(f"{self.external_graph} runs on the CPU, not on `device` {self.device}")
        elif self.normalization:
            raise UsageError("`normalization` requires an .onnx file in `weights`")
        for name in self.without:
            _validate_choice("stage", name, STAGE_NAMES)


@dataclass(frozen=True)
class StreamConfig:
    postprocess: PostprocessConfig = PostprocessConfig()
    look_ahead: int = DEFAULT_LOOK_AHEAD
    """See `StreamExecutor`."""
    stages: bool = False
    """Whether to fill `SaliencyFrame.intermediate_maps`."""
    objects: bool = False
    """Whether to fill `SaliencyFrame.objects`."""
    adjacent_flow: bool = False
    """Whether each flow must point to the adjacent frame, as a saved flow does, and not to a keyframe."""
    prompt: Prompt | None = None
    """Requires `PROMPT_MODEL`."""
    read_source: Callable[[], Iterable[Frame]] | None = None
    """Decodes the whole source again, for a prompt. Without it, only the stream's first frame can be prompted."""

    @property
    def needs_tracking(self) -> bool:
        return self.objects or self.postprocess.selects_objects


def _validate_choice(kind: str, name: str | None, choices: tuple[str, ...]) -> None:
    if name is not None and name not in choices:
        raise UsageError(f"unknown {kind} {name!r}: choose from {', '.join(choices)}")
