"""The JSON form of configurations and reports. The keys are a released format, independent of the field names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vidsal_cli import __version__
from vidsal_cli.jobs.config import JobConfig
from vidsal_cli.jobs.job import Job, JobReport
from vidsal_cli.media.containers import select_encoding
from vidsal_cli.structures.prompt import Prompt


def serialize_settings(config: JobConfig) -> dict[str, Any]:
    """Return every option of `config` except those of the model."""
    render, postprocess, time_range = config.render, config.postprocess, config.time_range
    return {
        "render": render.render,
        "background": list(render.background) if isinstance(render.background, tuple) else _format(render.background),
        "blur": render.blur,
        "aspect": str(render.aspect),
        "crf": render.crf,
        "codec": render.codec,
        "keep_hdr": render.keep_hdr,
        "size": render.size,
        "main_only": postprocess.main_only,
        "threshold": postprocess.threshold,
        "feather": postprocess.feather,
        "invert": postprocess.invert,
        "dilate": postprocess.dilate,
        "fill_holes": postprocess.fill_holes,
        "object_ids": sorted(postprocess.object_ids),
        "prompt": config.prompt and _serialize_prompt(config.prompt),
        "from_maps": _format(config.from_maps),
        "start": float(time_range.start_seconds),
        "end": None if time_range.end_seconds is None else float(time_range.end_seconds),
    }


def serialize_model_request(config: JobConfig) -> dict[str, Any]:
    """Return the model options that affect the maps, which excludes the device."""
    model = config.model
    return {
        "model": model.model,
        "weights": [str(path) for path in model.weights],
        "flow": model.flow,
        "without": sorted(model.without),
        "sam": _format(model.sam),
        "normalization": model.normalization,
    }


def serialize_summary(
    job: Job, reports: Sequence[JobReport], output_paths: Sequence[Path], seconds: float, ignored_file_count: int
) -> dict[str, Any]:
    """Return the totals of `reports`, and the effective settings of `job`, which is any one of their jobs."""
    frame_count = sum(report.frame_count for report in reports)
    model_description = next(filter(None, (report.model_description for report in reports)), {})
    encoding = job.outputs.video and select_encoding(job.outputs.video, job.config.render.encoder_config)
    encoder_settings = {"crf": encoding and encoding.crf, "codec": encoding and encoding.codec_name}
    return {
        "version": __version__,
        "frames": frame_count,
        "seconds": round(seconds, 3),
        "fps": round(frame_count / seconds, 2),
        "damaged": any(report.decode_error for report in reports),
        "ignored_files": ignored_file_count,
        "outputs": [str(path) for path in output_paths],
        "settings": model_description | serialize_settings(job.config) | encoder_settings,
        "sources": [_serialize_report(report) for report in reports],
    }


def format_model_summary(description: dict[str, Any]) -> str:
    return f"{description['model']} on {description['device']}" if "model" in description else "from saved maps"


def _serialize_prompt(prompt: Prompt) -> dict[str, Any]:
    return {
        "points": prompt.points,
        "exclude_points": prompt.exclude_points,
        "box": prompt.box,
        "mask": _format(prompt.mask),
        "time": None if prompt.time_seconds is None else float(prompt.time_seconds),
    }


def _serialize_report(report: JobReport) -> dict[str, Any]:
    return {
        "input": str(report.source),
        "outputs": [str(path) for path in report.output_paths],
        "frames": report.frame_count,
        "seconds": report.elapsed_seconds,
        "damage": report.decode_error,
        "notices": report.warnings,
        "error": report.error,
        "skipped": report.is_skipped,
    }


def _format(value: object) -> str | None:
    return None if value is None else str(value)
