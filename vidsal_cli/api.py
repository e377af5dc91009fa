"""The Python API."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vidsal_cli.core.errors import DamagedInputError, UsageError
from vidsal_cli.core.progress import ProgressCallback, ProgressFactory, no_progress
from vidsal_cli.jobs.config import JobConfig
from vidsal_cli.jobs.export import export_model as export_model
from vidsal_cli.jobs.job import Job, JobReport
from vidsal_cli.jobs.options import (
    Background,
    PathLike,
    Time,
    create_prompt,
    create_render_config,
    create_time_range,
    parse_frame_rate,
    select_model_name,
)
from vidsal_cli.jobs.output_paths import OutputSelection, plan_output_paths
from vidsal_cli.jobs.result_sources import Model, create_source_reader
from vidsal_cli.jobs.runner import run_jobs
from vidsal_cli.jobs.time_ranges import trim_stream
from vidsal_cli.media.array_reader import read_array_frames
from vidsal_cli.media.reader import FrameReader
from vidsal_cli.media.sources import open_reader
from vidsal_cli.pipeline.config import DEFAULT_LOOK_AHEAD, ModelConfig, StreamConfig
from vidsal_cli.pipeline.runner import create_pipeline
from vidsal_cli.render import RENDERERS
from vidsal_cli.stages.postprocess_config import PostprocessConfig
from vidsal_cli.structures.prompt import Prompt
from vidsal_cli.structures.saliency_frame import SaliencyFrame, SalientObject
from vidsal_cli.structures.time_range import DEFAULT_FRAME_RATE


@dataclass(frozen=True)
class Detection:
    index: int
    """The frame's index in the source, from 0."""
    time_s: float
    shot: int
    objects: tuple[SalientObject, ...]
    """Largest first. Empty unless `detect` was called with `objects=True`."""
    _result: SaliencyFrame = field(repr=False, compare=False)

    @cached_property
    def frame(self) -> NDArray[np.uint8]:
        """(height, width, 3) uint8 sRGB in display orientation. It is a copy that the caller may modify."""
        return self._result.frame.display_pixels.array.copy()

    @cached_property
    def saliency(self) -> NDArray[np.float32]:
        """(height, width) float32 in 0..1."""
        return np.divide(self._result.saliency_map, 255, dtype=np.float32)


def load_model(
    model: str | None = None,
    device: str = "auto",
    *,
    weights: PathLike | Iterable[PathLike] = (),
    normalization: str | None = None,
    flow: str | None = None,
    without: str | Iterable[str] = (),
    sam: PathLike | None = None,
) -> Model:
    """Return a model for any number of `detect` and `process_video` calls. `without` names stages to disable."""
    weight_paths = tuple(map(Path, [weights] if isinstance(weights, str | os.PathLike) else weights))
    disabled_stages = frozenset([without] if isinstance(without, str) else without)
    return create_pipeline(
        ModelConfig(model, weight_paths, flow, device, disabled_stages, _to_path(sam), normalization)
    )


def detect(
    source: PathLike | Iterable[NDArray[np.uint8]],
    model: str | Model | None = None,
    device: str | None = None,
    *,
    look_ahead: int = DEFAULT_LOOK_AHEAD,
    fps: float | Fraction = DEFAULT_FRAME_RATE,
    start: Time | None = None,
    end: Time | None = None,
    points: Iterable[Sequence[float]] = (),
    exclude_points: Iterable[Sequence[float]] = (),
    box: Sequence[float] | None = None,
    prompt_mask: PathLike | None = None,
    prompt_time: Time | None = None,
    objects: bool = False,
    object_ids: Iterable[int] = (),
    main_only: bool = False,
    threshold: float | None = None,
    fill_holes: bool = False,
    dilate: int = 0,
    feather: float = 0,
    invert: bool = False,
) -> Generator[Detection]:
    """Yield one result for each frame of a video, an image, a directory of frames or an iterable of arrays.

    Arrays are (height, width, 3) uint8 RGB. Times are in seconds, and coordinates in display pixels.
    With `look_ahead=0`, each result is yielded before the next frame is read, on the caller's thread.
    Closing the generator, or dropping it, ends its threads and closes `source`.
    """
    if look_ahead < 0:
        raise UsageError(f"`look_ahead` must be at least 0, not {look_ahead}")
    frame_rate, time_range = parse_frame_rate(fps), create_time_range(start, end)
    prompt = create_prompt(points, exclude_points, box, prompt_mask, prompt_time)
    postprocess = PostprocessConfig(main_only, threshold, feather, invert, dilate, fill_holes, frozenset(object_ids))
    model_config = _create_model_config(model, device, prompt)
    if isinstance(source, str | os.PathLike):
        reader = open_reader(Path(source), time_range, frame_rate)
        frames, read_source = reader.frames(), create_source_reader(Path(source), frame_rate)
    else:
        reader, frames = None, trim_stream(read_array_frames(source, frame_rate), lambda frame: frame, time_range)
        is_reusable = isinstance(source, Sequence | np.ndarray)
        read_source = partial(read_array_frames, source, frame_rate) if is_reusable else None
    pipeline = model if isinstance(model, Model) else create_pipeline(model_config)
    config = StreamConfig(postprocess, look_ahead, objects=objects, prompt=prompt, read_source=read_source)
    return _create_detections(pipeline.stream(frames, config), reader)


def process_video(
    source: PathLike,
    output: PathLike | None = None,
    model: str | Model | None = None,
    device: str | None = None,
    *,
    progress: Callable[[int, int | None], object] | None = None,
    overwrite: bool = False,
    fps: float | Fraction = DEFAULT_FRAME_RATE,
    start: Time | None = None,
    end: Time | None = None,
    from_maps: PathLike | None = None,
    points: Iterable[Sequence[float]] = (),
    exclude_points: Iterable[Sequence[float]] = (),
    box: Sequence[float] | None = None,
    prompt_mask: PathLike | None = None,
    prompt_time: Time | None = None,
    object_ids: Iterable[int] = (),
    main_only: bool = False,
    threshold: float | None = None,
    fill_holes: bool = False,
    dilate: int = 0,
    feather: float = 0,
    invert: bool = False,
    render: str = "overlay",
    background: Background | None = None,
    blur: float | None = None,
    aspect: str | float | Fraction | None = None,
    size: str | tuple[int, int] | None = None,
    codec: str | None = None,
    crf: int | None = None,
    keep_hdr: bool = False,
    save_maps: bool = False,
    save_flow: bool = False,
    tracks: PathLike | None = None,
    crop_path: PathLike | None = None,
    contact_sheet: PathLike | None = None,
) -> JobReport:
    """Do what `vidsal run` does for one video, image or directory of frames. Each option has its flag's meaning.

    `progress` is called after each frame, with the frame count so far and the estimated total (None if unknown).
    If it raises, the job ends and writes nothing. `DamagedInputError` is raised after the outputs are written.
    """
    if from_maps and isinstance(model, Model):
        raise UsageError("`from_maps` runs no model, so it cannot be combined with `model`")
    prompt = create_prompt(points, exclude_points, box, prompt_mask, prompt_time)
    config = JobConfig(
        _create_model_config(model, device, prompt),
        create_render_config(render, background, blur, aspect, size, codec, crf, keep_hdr),
        PostprocessConfig(main_only, threshold, feather, invert, dilate, fill_holes, frozenset(object_ids)),
        create_time_range(start, end),
        prompt,
        _to_path(from_maps),
        parse_frame_rate(fps),
    )
    selection = OutputSelection(
        RENDERERS[render].content, save_maps, save_flow, _to_path(tracks), _to_path(crop_path), _to_path(contact_sheet)
    )
    job = Job(Path(source), plan_output_paths(Path(source), _to_path(output), selection), config, overwrite)
    progress_factory = _create_progress_factory(progress) if progress else no_progress
    (report,) = run_jobs([job], progress_factory, pipeline=model if isinstance(model, Model) else None)
    if message := report.format_decode_error():
        raise DamagedInputError(message)
    return report


def _to_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _create_model_config(model: str | Model | None, device: str | None, prompt: Prompt | None) -> ModelConfig:
    if not isinstance(model, Model):
        return ModelConfig(select_model_name(model, prompt), device=device or "auto")
    if device:
        raise UsageError("a loaded model keeps its device: pass `device` to load_model")
    return ModelConfig()


def _create_progress_factory(callback: Callable[[int, int | None], object]) -> ProgressFactory:
    @contextmanager
    def open_task(label: str, total: float | None) -> Iterator[ProgressCallback]:
        frame_count = 0

        def advance(amount: float) -> None:
            nonlocal frame_count
            frame_count += round(amount)
            callback(frame_count, None if total is None else max(round(total), frame_count))

        yield advance

    return open_task


def _create_detections(results: Generator[SaliencyFrame], reader: FrameReader | None) -> Generator[Detection]:
    with closing(results):
        for result in results:
            frame = result.frame
            yield Detection(frame.index, float(frame.time_seconds), frame.shot, result.objects, result)
    if reader and reader.decode_error:
        raise DamagedInputError(f"{reader.path} is damaged: {reader.decode_error}")
