"""`vidsal frames`."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vidsal_cli.commands.console import print_message
from vidsal_cli.commands.groups import (
    ModelOptions,
    OutputOptions,
    PostprocessOptions,
    PromptOptions,
    RenderOptions,
    ReportOptions,
    create_job_config,
    create_parser,
    expand_option_groups,
)
from vidsal_cli.commands.options import FromMaps
from vidsal_cli.commands.summary import format_count, run_and_report
from vidsal_cli.core.errors import UsageError
from vidsal_cli.jobs.job import Job
from vidsal_cli.jobs.options import parse_frame_rate
from vidsal_cli.jobs.output_paths import plan_output_paths
from vidsal_cli.media.directories import (
    find_sequence_directories,
    is_image_file,
    list_images_by_stem,
    parse_sequence_names,
)
from vidsal_cli.structures.time_range import DEFAULT_FRAME_RATE


@expand_option_groups
def frames(
    directory: Annotated[Path, Argument(help="A directory of frames, or a directory of such directories.")],
    output_options: OutputOptions,
    render_options: RenderOptions,
    postprocess_options: PostprocessOptions,
    model_options: ModelOptions,
    prompt_options: PromptOptions,
    report_options: ReportOptions,
    from_maps: FromMaps = None,
    fps: Annotated[
        Fraction | None,
        Option(
            "--fps",
            parser=create_parser(parse_frame_rate),
            metavar="RATE",
            help="Frames per second.",
            show_default=str(DEFAULT_FRAME_RATE),
        ),
    ] = None,
    sequences: Annotated[
        list[str] | None, Option("--sequences", help="Comma-separated subdirectory names, or a split file.")
    ] = None,
) -> None:
    """Segment the salient object in directories of frames."""
    if directory.is_file() and not is_image_file(directory):
        raise UsageError(f"{directory} is not a directory or an image: for a video, use `vidsal run`")
    config = create_job_config(
        output_options,
        render_options,
        postprocess_options,
        model_options,
        prompt_options,
        from_maps,
        fps or DEFAULT_FRAME_RATE,
    )
    outputs = plan_output_paths(directory, output_options.output, output_options.create_selection(config.render))
    job = Job(directory, outputs, config, output_options.overwrite)
    names = parse_sequence_names(sequences or ())
    sources = [directory] if directory.is_file() else find_sequence_directories(directory, names)
    if sources == [directory]:
        run_and_report([job], outputs.paths, report_options)
        return
    if not sequences and (images := list_images_by_stem(directory)):
        ignored_text = format_count(len(images), "image")
        print_message(
            f"vidsal: the subdirectories of {directory} are the sequences: {ignored_text} beside them left out"
        )
    jobs = [job.derive_for_sequence(source, len(sources) == 1) for source in sources]
    parents = [*(path.with_suffix("") for path in outputs.files), *outputs.directories]
    run_and_report(jobs, outputs.paths if len(jobs) == 1 else parents, report_options)
