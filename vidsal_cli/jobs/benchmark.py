"""The throughput of each stage and of a whole job."""

import sys
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from copy import copy
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vidsal_cli.core.progress import ProgressFactory, no_progress
from vidsal_cli.core.streams import StreamExecutor, get_core_count
from vidsal_cli.jobs.config import JobConfig
from vidsal_cli.jobs.job import Job
from vidsal_cli.jobs.output_paths import OutputSelection, get_default_output_paths
from vidsal_cli.jobs.runner import run_job
from vidsal_cli.media import ffmpeg
from vidsal_cli.media.probe import probe_video
from vidsal_cli.media.video_reader import VideoReader
from vidsal_cli.media.video_writer import VideoWriter
from vidsal_cli.pipeline.config import DEFAULT_LOOK_AHEAD, StreamConfig
from vidsal_cli.pipeline.runner import Pipeline, Stage
from vidsal_cli.render import RENDERERS, create_renderer
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame
from vidsal_cli.structures.time_range import TimeRange

_TEST_CLIP_FRAME_RATE = 30
_MIN_BUFFERED_FRAMES = 16
_MIN_STAGE_SECONDS = 0.5


def run_benchmark(
    pipeline: Pipeline,
    video_path: Path | None,
    frame_count: int,
    render_config: RenderConfig,
    progress_factory: ProgressFactory = no_progress,
) -> dict[str, Any]:
    """Time about the first `frame_count` frames, and return the report that `vidsal bench --json` prints."""
    with TemporaryDirectory(prefix="vidsal-") as directory:
        info = probe_video(video_path or _write_test_clip(Path(directory, "clip.mp4"), frame_count))
        selection = OutputSelection(RENDERERS[render_config.render].content)
        outputs = get_default_output_paths(Path(directory), "bench", selection)

        def create_job(count: int) -> Job:
            time_range = TimeRange(end_seconds=count / info.frame_rate)
            return Job(info.path, outputs, JobConfig(render=render_config, time_range=time_range))

        run_job(create_job(min(frame_count, max(pipeline.segmenter.batch_size, 2))), pipeline)  # warm-up
        report = run_job(create_job(frame_count), pipeline, progress_factory)
        # Read first, because timing the stages buffers frames that a job does not.
        peak_memory = _get_peak_memory(pipeline.device)
        with progress_factory("stages", None):
            transcode_seconds = time_transcode(info.path, Path(directory, "transcode.mp4"), report.frame_count)
            stage_rates = _measure_stage_rates(pipeline, create_job(frame_count), report.frame_count)
    return {
        "input": str(video_path or "test clip"),
        "size": info.display_size,
        "frames": report.frame_count,
        "cores": get_core_count(),
        "settings": pipeline.get_description() | {"render": render_config.render},
        "stage_fps": {name: round(fps, 2) for name, fps in stage_rates.items()},
        "end_to_end_fps": round(report.frame_count / report.elapsed_seconds, 2),
        "transcode_fps": round(report.frame_count / transcode_seconds, 2),
        "times_transcode": round(report.elapsed_seconds / transcode_seconds, 2),
        "peak_memory_mb": peak_memory,
    }


def time_transcode(video_path: Path, output_path: Path, frame_count: int) -> float:
    """Return the seconds that decoding and encoding alone take: the lower bound for a job."""
    filters = "crop=trunc(iw/2)*2:trunc(ih/2)*2,format=yuv420p"
    encoding = ["-an", "-fps_mode", "passthrough", "-vf", filters, "-c:v", "libx264", "-preset", "veryfast"]
    start_time = time.perf_counter()
    _run_ffmpeg([*ffmpeg.get_input_arguments(video_path), "-map", "0:V:0", *encoding], frame_count, output_path)
    return time.perf_counter() - start_time


def _run_ffmpeg(arguments: list[str], frame_count: int, output_path: Path) -> None:
    ffmpeg.run_ffmpeg([*arguments, "-frames:v", str(frame_count)], output_path)


def _write_test_clip(path: Path, frame_count: int) -> Path:
    """Write a 720p test pattern that moves over a scrolling noise texture."""
    rate = _TEST_CLIP_FRAME_RATE
    graph = (
        f"nullsrc=s=160x90:r={rate},format=yuv444p,geq=40+random(1)*170:108+random(2)*40:108+random(3)*40,"
        "trim=end_frame=1,scale=1280:720,format=yuv420p,loop=-1:1,scroll=h=0.002[background];"
        f"testsrc2=s=320x320:r={rate}[foreground];[background][foreground]overlay=480+300*sin(t):200+120*cos(t*1.3)"
    )
    _run_ffmpeg(["-filter_complex", graph, "-preset", "veryfast"], frame_count, path)
    return path


def _measure_rate[Item](work: Callable[[], Iterable[Item]]) -> tuple[float, list[Item]]:
    """Repeat `work` for `_MIN_STAGE_SECONDS`. Return its items per second, and the items of the last repetition."""
    start_time, item_count = time.perf_counter(), 0
    while (elapsed_seconds := time.perf_counter() - start_time) < _MIN_STAGE_SECONDS:
        item_count += len(items := list(work()))
    return item_count / elapsed_seconds, items


def _measure_stage_rates(pipeline: Pipeline, job: Job, frame_count: int) -> dict[str, float]:
    """Return the frames per second of each stage alone, on all cores, with every frame as a keyframe."""
    rates = {"decode": _measure_rate(lambda: (frame.index for frame in _open_reader(job).frames()))[0]}
    with closing(_open_reader(job).frames()) as stream:
        frames = list(islice(stream, max(_MIN_BUFFERED_FRAMES, pipeline.segmenter.batch_size)))
    executor, renderer = StreamExecutor(DEFAULT_LOOK_AHEAD), create_renderer(job.config.render)

    def time_stage[Input, Output](name: str, stage: Stage[Input, Output], items: Iterable[Input]) -> Generator[Output]:
        inputs = list(items)

        def run_stage() -> Generator[Output]:
            yield from stage((clear_cache(item) for item in inputs), executor)
            pipeline.ops.synchronize()

        rates[name], outputs = _measure_rate(run_stage)
        return (output for output in outputs)

    def clear_cache(item: Any) -> Any:
        """Make each repetition of the first stage pay for resizing."""
        return item.copy_without_cache() if isinstance(item, Frame) and "resize" not in rates else item

    def render_frames(results: Generator[SaliencyFrame], executor: StreamExecutor) -> Generator[Pixels]:
        return executor.map(lambda task: task.draw(), renderer.create_tasks(results))

    dense_pipeline = copy(pipeline)
    dense_pipeline.preset = replace(pipeline.preset, keyframes=None)
    config = StreamConfig(stages=renderer.needs_intermediate_maps)
    results = dense_pipeline.run_stages((frame for frame in frames), config, time_stage)
    rendered = list(time_stage("render", render_frames, results))
    rates["encode"] = _measure_rate(lambda: _encode_frames(job, frames[0], rendered, frame_count))[0]
    return rates


def _open_reader(job: Job) -> VideoReader:
    return VideoReader(job.source, job.config.time_range)


def _encode_frames(job: Job, template: Frame, rendered: list[Pixels], frame_count: int) -> range:
    """Encode `rendered` forward and backward repeatedly, so that the motion stays continuous."""
    path, reader = job.outputs.files[0], _open_reader(job)
    writer, duration = VideoWriter(path, path, reader, job.config.render.encoder_config), 1 / reader.frame_rate
    try:
        for index, pixels in enumerate(islice(cycle(rendered + rendered[-2:0:-1]), frame_count)):
            writer.write(replace(template, time_seconds=index * duration, duration_seconds=duration), pixels)
        writer.finish()
    finally:
        writer.abort()
    return range(frame_count)


def _get_peak_memory(device: str) -> dict[str, int]:
    """Return the peak in MiB of this process, except on Windows, and of a CUDA device."""
    peak_bytes = {}
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peak_bytes["vidsal"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    if device.startswith("cuda"):
        import torch

        peak_bytes["device"] = torch.cuda.max_memory_allocated(device)
    return {name: round(size / 2**20) for name, size in peak_bytes.items()}
