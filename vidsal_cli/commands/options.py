"""Single options that several commands use."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from vidsal_cli.flow import FLOW_METHODS
from vidsal_cli.media.containers import CODECS
from vidsal_cli.models.devices import validate_device_name
from vidsal_cli.pipeline.config import MODEL_NAMES, NORMALIZATIONS
from vidsal_cli.render import RENDERERS

# Typer derives its choices from a `Literal`. A type checker cannot evaluate one that is built from a registry.
if TYPE_CHECKING:
    CodecName = str
    FlowMethod = str
    ModelName = str
    Normalization = str
    RendererName = str
else:
    CodecName, FlowMethod = Literal[*CODECS], Literal[*FLOW_METHODS]
    ModelName, RendererName = Literal[*MODEL_NAMES], Literal[*RENDERERS]
    Normalization = Literal[*NORMALIZATIONS]


Flow = Annotated[
    FlowMethod | None,
    Option("--flow", help="The optical flow method.", show_default="dis; ldof for paper", rich_help_panel="Model"),
]
Device = Annotated[
    str,
    Option(
        "--device",
        help="The device that runs the networks.",
        parser=validate_device_name,
        metavar="auto|cpu|cuda[:N]|mps",
        rich_help_panel="Model",
    ),
]
FromMaps = Annotated[
    Path | None,
    Option(
        "--from-maps", help="Saved maps to use instead of a model.", metavar="DIRECTORY|VIDEO", rich_help_panel="Model"
    ),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace output files that vidsal did not write, or that were modified since.")
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only errors and warnings.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
