"""Groups of options, each declared once for every command that takes it."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from fractions import Fraction
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option
from typer.models import OptionInfo

from vidsal_cli.commands import options
from vidsal_cli.core.errors import UsageError
from vidsal_cli.jobs.config import JobConfig
from vidsal_cli.jobs.options import (
    create_prompt,
    create_render_config,
    create_time_range,
    parse_aspect,
    parse_coordinates,
    parse_time,
    select_model_name,
)
from vidsal_cli.jobs.output_paths import OutputSelection
from vidsal_cli.pipeline.config import ModelConfig
from vidsal_cli.render import RENDERERS
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.stages.postprocess_config import PostprocessConfig
from vidsal_cli.structures.prompt import Prompt
from vidsal_cli.structures.time_range import DEFAULT_FRAME_RATE


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Present the fields of each dataclass parameter of `command` to Typer as separate options."""
    parameters = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {
        name: item.annotation for name, item in parameters.items() if is_dataclass(item.annotation)
    }
    fields = {name: inspect.signature(group, eval_str=True).parameters for name, group in groups.items()}
    expanded = [
        item.replace(kind=item.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for item in (fields[name].values() if name in groups else [parameter])
    ]

    @wraps(command)
    def call_command(**values: Any) -> None:
        instances = {name: group(**{key: values.pop(key) for key in fields[name]}) for name, group in groups.items()}
        command(**instances, **values)

    call_command.__signature__ = inspect.Signature(expanded)  # type: ignore[attr-defined]
    call_command.__annotations__ = {item.name: item.annotation for item in expanded}
    return call_command


def create_parser[Value](parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Adapt `parse` to Typer, which then adds the flag to its error message."""

    def parse_option(text: str) -> Value:
        try:
            return parse(text)
        except UsageError as error:
            raise BadParameter(str(error)) from error

    return parse_option


def create_option_factory(panel: str) -> Callable[..., OptionInfo]:
    """Return a function of (flags separated by spaces, help text, **`Option` arguments) for one help panel."""
    return lambda flags, help, **details: Option(*flags.split(), help=help, rich_help_panel=panel, **details)


_model, _output = create_option_factory("Model"), create_option_factory("Output")
_render, _postprocess = create_option_factory("Rendering"), create_option_factory("Postprocessing")
_prompt = create_option_factory("Prompt (SAM 2.1)")
_TIME = {"parser": create_parser(parse_time), "metavar": "TIME"}


@dataclass
class ModelOptions:
    model: Annotated[options.ModelName | None, _model("--model", "The model.", show_default="fast; large on a GPU")] = (
        None
    )
    weights: Annotated[
        list[Path] | None, _model("--weights", "A file from `vidsal train`, or your own .onnx network.")
    ] = None
    normalization: Annotated[
        options.Normalization | None,
        _model("--normalization", "The input range of an .onnx network.", show_default="unit"),
    ] = None
    sam: Annotated[Path | None, _model("--sam", "A directory with SAM 2.1, instead of a download.")] = None
    flow: options.Flow = None
    device: options.Device = "auto"
    closer: Annotated[bool, _model("--closer/--no-closer", "Run the network again on a crop of a small object.")] = True
    stabilise: Annotated[bool, _model("--stabilise/--no-stabilise", "Filter the maps over time.")] = True
    edges: Annotated[bool, _model("--edges/--no-edges", "Fit the boundary to the full-size frame.")] = True
    snap: Annotated[bool, _model("--snap/--no-snap", "paper: snap the map to contours. Off, it is woCS.")] = True
    cuts: Annotated[bool, _model("--cuts/--no-cuts", "Reset the temporal state at each shot boundary.")] = True

    def create_config(self, prompt: Prompt | None = None) -> ModelConfig:
        stages = {"closer": self.closer, "stabilise": self.stabilise, "edges": self.edges, "snap": self.snap}
        without = frozenset(name for name, is_enabled in (stages | {"cuts": self.cuts}).items() if not is_enabled)
        name = select_model_name(self.model, prompt)
        return ModelConfig(
            name, tuple(self.weights or ()), self.flow, self.device, without, self.sam, self.normalization
        )


@dataclass
class PromptOptions:
    points: Annotated[
        list[str] | None, _prompt("--point", "A pixel of the object to segment. Repeatable.", metavar="X,Y")
    ] = None
    exclude_points: Annotated[
        list[str] | None, _prompt("--exclude-point", "A pixel outside the object. Repeatable.", metavar="X,Y")
    ] = None
    box: Annotated[str | None, _prompt("--box", "The object's bounding box.", metavar="L,T,R,B")] = None
    prompt_mask: Annotated[Path | None, _prompt("--prompt-mask", "The object's mask, at the frame's size.")] = None
    prompt_time: Annotated[
        Fraction | None, _prompt("--prompt-time", "The prompted frame.", show_default="the first frame", **_TIME)
    ] = None

    def create_prompt(self) -> Prompt | None:
        points, exclude_points = (map(parse_coordinates, texts or ()) for texts in (self.points, self.exclude_points))
        box = None if self.box is None else parse_coordinates(self.box)
        return create_prompt(points, exclude_points, box, self.prompt_mask, self.prompt_time)


@dataclass
class RenderOptions:
    render: Annotated[options.RendererName, _render("--render", "The rendering style.")] = RenderConfig.render
    background: Annotated[
        str | None, _render("--background", "For replace: a color, an image or a video.", metavar="COLOR|FILE")
    ] = None
    blur: Annotated[
        float | None, _render("--blur", "For blur: its strength, 0.01 to 20.", show_default=str(RenderConfig.blur))
    ] = None
    aspect: Annotated[
        Fraction | None,
        _render(
            "--aspect",
            "For reframe: the aspect ratio of the crop.",
            parser=create_parser(parse_aspect),
            metavar="W:H",
            show_default="9:16, or that of --size",
        ),
    ] = None
    size: Annotated[str | None, _render("--size", "The video's size in pixels, as 1080x1920.", metavar="WxH")] = None
    codec: Annotated[
        options.CodecName | None, _render("--codec", "The video codec.", show_default="h264; vp9 for .webm")
    ] = None
    crf: Annotated[
        int | None, _render("--crf", "Video quality, 0 to 51: lower is better.", show_default="23 for h264")
    ] = None
    keep_hdr: Annotated[bool, _render("--keep-hdr", "Keep 10-bit HLG or PQ instead of tone-mapping it.")] = False

    def create_config(self) -> RenderConfig:
        return create_render_config(**vars(self))


@dataclass
class OutputOptions:
    output: Annotated[
        Path | None,
        _output(
            "--output -o",
            "A video (.mp4 .mov .mkv .webm), an image (.png .jpg), a directory for PNGs, or - for Matroska on stdout.",
            show_default="<name>_saliency.mp4",
        ),
    ] = None
    save_maps: Annotated[bool, _output("--save-maps", "Write each map as an 8-bit grayscale PNG.")] = False
    save_flow: Annotated[bool, _output("--save-flow", "Write each frame's optical flow as a .flo file.")] = False
    tracks: Annotated[
        Path | None, _output("--tracks", "Write each object's box to a .jsonl or .csv file, or to - (stdout).")
    ] = None
    crop_path: Annotated[Path | None, _output("--crop-path", "For reframe: write each crop window to a .csv file.")] = (
        None
    )
    contact_sheet: Annotated[
        Path | None, _output("--contact-sheet", "Write an image of sampled frames and of abrupt map changes.")
    ] = None
    start: Annotated[Fraction | None, _output("--start", "The start time: seconds or HH:MM:SS.", **_TIME)] = None
    end: Annotated[Fraction | None, _output("--end", "The end time, exclusive.", **_TIME)] = None
    overwrite: options.Overwrite = False

    def create_selection(self, render_config: RenderConfig) -> OutputSelection:
        content = RENDERERS[render_config.render].content
        return OutputSelection(content, self.save_maps, self.save_flow, self.tracks, self.crop_path, self.contact_sheet)


@dataclass
class PostprocessOptions:
    object_ids: Annotated[
        list[int] | None,
        _postprocess("--object-id", "Keep only this object of --render objects. Repeatable.", metavar="N"),
    ] = None
    main_only: Annotated[bool, _postprocess("--main-only", "Keep only the main object.")] = False
    threshold: Annotated[float | None, _postprocess("--threshold", "Binarize the map at this level in 0..1.")] = None
    fill_holes: Annotated[bool, _postprocess("--fill-holes", "Fill the regions that the foreground encloses.")] = False
    dilate: Annotated[
        int, _postprocess("--dilate", "Grow the foreground by this many pixels; negative erodes.", metavar="PX")
    ] = 0
    feather: Annotated[float, _postprocess("--feather", "Blur the boundary by this many pixels.", metavar="PX")] = 0
    invert: Annotated[bool, _postprocess("--invert", "Swap foreground and background.")] = False

    def create_config(self) -> PostprocessConfig:
        return PostprocessConfig(
            main_only=self.main_only,
            threshold=self.threshold,
            feather=self.feather,
            invert=self.invert,
            dilate=self.dilate,
            fill_holes=self.fill_holes,
            object_ids=frozenset(self.object_ids or ()),
        )


def create_job_config(
    output_options: OutputOptions,
    render_options: RenderOptions,
    postprocess_options: PostprocessOptions,
    model_options: ModelOptions,
    prompt_options: PromptOptions,
    from_maps: Path | None,
    frame_rate: Fraction = DEFAULT_FRAME_RATE,
) -> JobConfig:
    prompt = prompt_options.create_prompt()
    return JobConfig(
        model_options.create_config(prompt),
        render_options.create_config(),
        postprocess_options.create_config(),
        create_time_range(output_options.start, output_options.end),
        prompt,
        from_maps,
        frame_rate,
    )


@dataclass
class ReportOptions:
    quiet: options.Quiet = False
    json: options.Json = False

    def __post_init__(self) -> None:
        if self.quiet:
            os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
