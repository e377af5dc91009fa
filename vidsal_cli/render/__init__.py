"""The renderers. A new one is one module and one entry in `RENDERERS`."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from vidsal_cli.media.containers import Content

if TYPE_CHECKING:
    from vidsal_cli.render.config import RenderConfig
    from vidsal_cli.structures.pixels import Pixels
    from vidsal_cli.structures.saliency_frame import SaliencyFrame


class RendererSpec(NamedTuple):
    constructor: str
    """`module:class`, imported on first use so that `--help` does not load OpenCV."""
    content: Content = "color"


RENDERERS = {
    "overlay": RendererSpec("overlay:OverlayRenderer"),
    "objects": RendererSpec("objects:ObjectsRenderer"),
    "map": RendererSpec("matte:MapRenderer", "matte"),
    "mask": RendererSpec("matte:MaskRenderer", "matte"),
    "panels": RendererSpec("debug_views:PanelsRenderer"),
    "stages": RendererSpec("debug_views:StagesRenderer"),
    "cutout": RendererSpec("cutout:CutoutRenderer", "alpha"),
    "replace": RendererSpec("replace:ReplaceRenderer"),
    "blur": RendererSpec("blur:BlurRenderer"),
    "reframe": RendererSpec("reframe:ReframeRenderer"),
}


class RenderTask(NamedTuple):
    result: SaliencyFrame
    draw: Callable[[], Pixels]
    """Thread-safe. Frames of equal size give images of equal size and layout."""
    crop_box: tuple[float, float, float, float] | None = None
    """The left, top, right and bottom edges of a crop window, in fractional frame pixels."""


class Renderer:
    """A stateless renderer overrides `render_frame`; one with state across frames overrides `create_tasks`."""

    needs_intermediate_maps = False
    needs_objects = False
    decode_error: str | None = None
    """After the last task: what was lost from a file that the renderer reads, with the file's name."""

    def __init__(self, config: RenderConfig) -> None:
        self.config = config

    def render_frame(self, result: SaliencyFrame) -> Pixels:
        raise NotImplementedError

    def create_tasks(self, results: Generator[SaliencyFrame]) -> Generator[RenderTask]:
        """Yield one task for each result, in order. Closing the generator closes `results`."""
        with closing(results):
            yield from (RenderTask(result, partial(self.render_frame, result)) for result in results)


def create_renderer(config: RenderConfig) -> Renderer:
    return resolve_name(f"{__name__}.{RENDERERS[config.render].constructor}")(config)
