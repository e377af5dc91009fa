"""The two sources of a job's saliency maps: a model, or saved maps. Each opens the reader that it needs."""

from collections.abc import Callable, Generator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from vidsal_cli.core.errors import UsageError
from vidsal_cli.jobs.job import Job
from vidsal_cli.jobs.saved_maps import SavedMaps
from vidsal_cli.jobs.time_ranges import get_preview_range
from vidsal_cli.media.formats import STANDARD_STREAM
from vidsal_cli.media.sources import open_reader
from vidsal_cli.pipeline.config import StreamConfig
from vidsal_cli.pipeline.postprocess import postprocess_maps
from vidsal_cli.pipeline.prompted import PromptPipeline
from vidsal_cli.pipeline.runner import Pipeline
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.saliency_frame import SaliencyFrame
from vidsal_cli.structures.time_range import TimeRange

Model = Pipeline | PromptPipeline


def create_source_reader(source: Path, frame_rate: Fraction) -> Callable[[], Generator[Frame]] | None:
    """Return a function that decodes all of `source` again, or None for a pipe."""
    return (lambda: open_reader(source, frame_rate=frame_rate).frames()) if _can_reopen(source) else None


def _can_reopen(source: Path) -> bool:
    return source != STANDARD_STREAM and (source.is_file() or source.is_dir())


class ModelSource:
    def __init__(self, job: Job, load_pipeline: Callable[[], Model]) -> None:
        self._job, self._load_pipeline = job, load_pipeline
        config, time_range = job.config, job.config.time_range
        self._prompt = config.prompt
        if job.outputs.image and time_range != TimeRange():
            time_range = get_preview_range(config, self._get_context_seconds())
            if self._prompt and self._prompt.time_seconds is None:
                self._prompt = replace(self._prompt, time_seconds=config.time_range.start_seconds)
        self.reader = open_reader(job.source, time_range, config.frame_rate, job.outputs.needs_frame_indices)

    def get_description(self) -> dict[str, Any]:
        return self._load_pipeline().get_description()

    def stream_results(self, config: StreamConfig) -> Generator[SaliencyFrame]:
        read_source = create_source_reader(self._job.source, self._job.config.frame_rate)
        config = replace(config, prompt=self._prompt, read_source=read_source)
        return self._load_pipeline().stream(self.reader.frames(), config)

    def _get_context_seconds(self) -> Fraction | None:
        if not _can_reopen(self._job.source):
            return None
        frame_rate = open_reader(self._job.source, frame_rate=self._job.config.frame_rate).frame_rate
        return self._load_pipeline().get_context_seconds(frame_rate)


class SavedMapSource:
    def __init__(self, job: Job, maps_path: Path) -> None:
        config = job.config
        self._job, self._time_range = job, config.time_range
        self.reader = open_reader(job.source, config.time_range, config.frame_rate)
        self._maps, self._covers_source = SavedMaps(maps_path), False
        if config.time_range != TimeRange() and _can_reopen(job.source):
            source_frame_count = open_reader(job.source, frame_rate=config.frame_rate).expected_frame_count
            self._covers_source = self._maps.covers_source(source_frame_count, self.reader.expected_frame_count)
        if job.outputs.image and self._covers_source:
            self._time_range = get_preview_range(config, Fraction(0))
            self.reader = open_reader(job.source, self._time_range, config.frame_rate)

    def get_description(self) -> dict[str, Any]:
        return {}

    def stream_results(self, config: StreamConfig) -> Generator[SaliencyFrame]:
        render, outputs = self._job.config.render.render, self._job.outputs
        if config.stages:
            raise UsageError(f"`render` {render} shows a model's intermediate maps, which `from_maps` does not have")
        pairs = self._maps.pair_with_frames(self.reader.frames(), self._time_range, self._covers_source)
        return postprocess_maps(pairs, config, needs_shots=render == "reframe" or bool(outputs.contact_sheet))
