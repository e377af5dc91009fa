"""The foreground over another background."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from fractions import Fraction
from functools import partial
from pathlib import Path

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.sources import open_reader
from vidsal_cli.render import Renderer, RenderTask
from vidsal_cli.render.foreground import compute_alpha, estimate_foreground
from vidsal_cli.structures.pixels import UINT16, Color, Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame

type _Backgrounds = Generator[tuple[Pixels | Color, Fraction | None]]
"""Each background with the time at which it ends, in seconds from the first frame; None if it never does."""


class ReplaceRenderer(Renderer):
    def create_tasks(self, results: Generator[SaliencyFrame]) -> Generator[RenderTask]:
        """A background video plays at its own rate from the first frame, and loops."""
        with closing(results), ExitStack() as stack:
            backgrounds = fitted = None
            for result in results:
                time, template = result.frame.time_seconds, result.frame.high_depth_pixels or result.frame.pixels
                if backgrounds is None:
                    backgrounds = stack.enter_context(closing(self._read_backgrounds(template)))
                    (background, end_seconds), origin_seconds = next(backgrounds), time
                while end_seconds is not None and time - origin_seconds >= end_seconds:
                    (background, end_seconds), fitted = next(backgrounds), None
                if fitted is None or (fitted.size, fitted.dtype) != (template.size, template.dtype):
                    fitted = _fit_background(background, template)
                yield RenderTask(result, partial(_composite_foreground, result, fitted))

    def _read_backgrounds(self, template: Pixels) -> _Backgrounds:
        path = self.config.background
        if not isinstance(path, Path):
            assert path is not None, "`replace` requires a background"
            yield path, None
            return
        reader, elapsed_seconds = open_reader(path), Fraction(0)
        reader.keeps_high_depth, reader.keeps_hdr = template.dtype == UINT16, template.tags.is_hdr
        try:
            while True:
                with closing(reader.frames()) as frames:
                    if not (first := next(frames, None)):
                        raise VidsalError(f"{path}: the background cannot be decoded")
                    frame = first
                    for next_frame in frames:
                        yield frame.output_pixels, elapsed_seconds + next_frame.time_seconds - first.time_seconds
                        frame = next_frame
                elapsed_seconds += frame.time_seconds + frame.duration_seconds - first.time_seconds
                yield frame.output_pixels, None if frame is first else elapsed_seconds
        finally:
            if reader.decode_error:
                self.decode_error = f"background {path}: {reader.decode_error}"


def _fit_background(background: Pixels | Color, template: Pixels) -> Pixels:
    """Return the background in the size, layout, dtype and color space of `template`."""
    if not isinstance(background, Pixels):
        return template.create_filled(background, template.size)
    return background.resize_to_cover(template.size).convert(template.tags, template.dtype, template.is_yuv)


def _composite_foreground(result: SaliencyFrame, background: Pixels) -> Pixels:
    alpha = compute_alpha(result)
    if not (box := background.get_aligned_box(alpha)):
        return background
    composite = background.copy()
    composite.blend_in_place(estimate_foreground(result, box), alpha[box.slices], box)
    return composite
