"""`vidsal run`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from vidsal_cli.commands.groups import (
    ModelOptions,
    OutputOptions,
    PostprocessOptions,
    PromptOptions,
    RenderOptions,
    ReportOptions,
    create_job_config,
    create_option_factory,
    expand_option_groups,
)
from vidsal_cli.commands.options import FromMaps
from vidsal_cli.commands.summary import run_and_report
from vidsal_cli.core.errors import UsageError
from vidsal_cli.jobs.job import Job
from vidsal_cli.jobs.output_paths import plan_output_paths

_batch = create_option_factory("Batch")


@dataclass
class BatchOptions:
    output_directory: Annotated[
        Path | None, _batch("--out-dir", "The output directory.", show_default="beside each input")
    ] = None
    format: Annotated[
        Literal["mp4", "mov", "mkv", "webm", "png"] | None, _batch("--format", "The output format.", show_default="mp4")
    ] = None
    ray: Annotated[str | None, _batch("--ray", "Distribute the videos with Ray.", metavar="local|ADDRESS")] = None


@expand_option_groups
def run(
    videos: Annotated[
        list[Path], Argument(help="A video, an image or - (stdin); or several files, or directories of videos.")
    ],
    output_options: OutputOptions,
    render_options: RenderOptions,
    postprocess_options: PostprocessOptions,
    model_options: ModelOptions,
    prompt_options: PromptOptions,
    batch_options: BatchOptions,
    report_options: ReportOptions,
    from_maps: FromMaps = None,
) -> None:
    """Segment the salient object in a video, keeping its audio and timestamps."""
    config = create_job_config(
        output_options, render_options, postprocess_options, model_options, prompt_options, from_maps
    )
    selection, overwrite = output_options.create_selection(config.render), output_options.overwrite
    if len(videos) == 1 and not videos[0].is_dir() and batch_options == BatchOptions():
        outputs = plan_output_paths(videos[0], output_options.output, selection)
        run_and_report([Job(videos[0], outputs, config, overwrite)], outputs.paths, report_options)
        return
    if output_options.output:
        raise UsageError("-o is for one video: use --out-dir for several, or `vidsal frames` for a directory of images")
    from vidsal_cli.jobs.batch import plan_batch

    directory = batch_options.output_directory
    batch = plan_batch(videos, directory, batch_options.format, selection, config, overwrite)
    directories = list(dict.fromkeys(directory or job.source.parent for job in batch.jobs))
    run_and_report(batch.jobs, directories, report_options, batch_options.ray, len(batch.ignored_files))
