"""Running jobs: a source, through the pipeline and the renderer, into its outputs."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import islice

import cv2

from vidsal_cli.core.errors import VidsalError, format_error
from vidsal_cli.core.progress import ProgressFactory, no_progress
from vidsal_cli.core.streams import get_worker_count, parallel_map
from vidsal_cli.jobs import resume
from vidsal_cli.jobs.job import Job, JobReport
from vidsal_cli.jobs.output_paths import validate_output_paths
from vidsal_cli.jobs.output_writer import OutputWriter
from vidsal_cli.jobs.result_sources import Model, ModelSource, SavedMapSource
from vidsal_cli.jobs.serialization import format_model_summary
from vidsal_cli.jobs.time_ranges import trim_stream
from vidsal_cli.media.directories import list_images_by_stem
from vidsal_cli.media.formats import STANDARD_STREAM
from vidsal_cli.pipeline.config import StreamConfig
from vidsal_cli.pipeline.runner import create_pipeline
from vidsal_cli.render import create_renderer

PipelineSource = Model | Callable[[], Model]
"""A loaded model, or a function that loads it once the source and the outputs are validated."""


def run_jobs(
    jobs: Sequence[Job],
    progress_factory: ProgressFactory = no_progress,
    ray_address: str | None = None,
    pipeline: Model | None = None,
) -> Generator[JobReport]:
    """Validate all `jobs`, then yield the report of each as it ends. They must have the same `config.model`."""
    _validate_jobs(jobs)
    pending_jobs = []
    for job in jobs:
        if report := resume.find_completed_report(job):
            yield report
        else:
            pending_jobs.append(job)
    if ray_address and pending_jobs:
        from vidsal_cli.jobs.ray_executor import run_jobs_on_ray

        yield from run_jobs_on_ray(pending_jobs, ray_address, run_batch_job, progress_factory)
        return
    load_pipeline = cache(lambda: pipeline or create_pipeline(jobs[0].config.model))
    for job in pending_jobs:
        # A model that cannot be loaded ends a batch, instead of failing each job.
        run = partial(run_batch_job, job, load_pipeline()) if job.resume_path else partial(run_job, job, load_pipeline)
        yield run(progress_factory)


def _validate_jobs(jobs: Sequence[Job]) -> None:
    paths = {path for job in jobs for path in (job.source, *job.config.input_paths)} - {STANDARD_STREAM}
    directories = {job.source for job in jobs if not job.resume_path and job.source.is_dir()}
    images = [image for directory in directories for image in list_images_by_stem(directory).values()]
    validate_output_paths([job.outputs for job in jobs], [*paths, *images])


def run_batch_job(job: Job, pipeline: Model, progress_factory: ProgressFactory = no_progress) -> JobReport:
    """Run `job` and write its resume record. A failure is reported instead of raised."""
    assert job.resume_path
    try:
        settings_digest = resume.compute_settings_digest(job)
        resume.adopt_format1_outputs(job)
        report = run_job(job, pipeline, progress_factory)
        resume.write_record(job.resume_path, job, settings_digest, report)
    except (VidsalError, OSError, MemoryError, cv2.error) as error:
        return JobReport.from_error(job.source, format_error(error))
    return report


def run_job(job: Job, pipeline: PipelineSource, progress_factory: ProgressFactory = no_progress) -> JobReport:
    """Write the outputs of `job`. If this raises, the previous outputs are unchanged."""
    config, outputs = job.config, job.outputs
    load_pipeline = cache(lambda: pipeline() if callable(pipeline) else pipeline)
    source = SavedMapSource(job, config.from_maps) if config.from_maps else ModelSource(job, load_pipeline)
    reader = source.reader
    with ExitStack() as stack:
        writer, renderer = OutputWriter(job, reader, stack), create_renderer(config.render)
        stream_config = StreamConfig(
            config.postprocess,
            stages=renderer.needs_intermediate_maps,
            objects=bool(outputs.tracks) or renderer.needs_objects,
            adjacent_flow=bool(outputs.flow),
        )
        tasks = renderer.create_tasks(source.stream_results(stream_config))
        start_time, description = time.perf_counter(), source.get_description()
        label = f"{job.source.name}, {format_model_summary(description)}"
        total = 1 if outputs.is_single_image else reader.expected_frame_count
        advance = stack.enter_context(progress_factory(label, total))
        tasks = trim_stream(tasks, lambda task: task.result.frame, config.time_range)
        encoded_frames = stack.enter_context(closing(parallel_map(writer.encode, tasks, get_worker_count())))
        stack.callback(reader.interrupt)
        for encoded in islice(encoded_frames, 1 if outputs.is_single_image else None):
            writer.write(encoded)
            advance(1)
        if not writer.frame_count:
            raise VidsalError(f"{job.source}: {reader.decode_error or 'no frame lies between `start` and `end`'}")
        writer.finish()
        decode_error = "; ".join(filter(None, (reader.decode_error, writer.decode_error, renderer.decode_error)))
    if outputs.image and not config.time_range.start_seconds and reader.expected_frame_count != 1:
        writer.warnings.append(f"{outputs.image} shows the first frame only: `start` chooses another")
    elapsed_seconds = time.perf_counter() - start_time
    return JobReport(
        job.source,
        outputs.paths,
        writer.frame_count,
        elapsed_seconds,
        decode_error or None,
        writer.warnings,
        is_source_intact=not (reader.decode_error or writer.decode_error),
        model_description=description,
    )
