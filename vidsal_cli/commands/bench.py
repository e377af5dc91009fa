"""`vidsal bench`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vidsal_cli.commands.console import create_progress_factory, print_json, print_message, print_table
from vidsal_cli.commands.groups import ModelOptions, RenderOptions, ReportOptions, expand_option_groups


@expand_option_groups
def bench(
    render_options: RenderOptions,
    model_options: ModelOptions,
    report_options: ReportOptions,
    video: Annotated[Path | None, Argument(help="The video to time.", show_default="a moving 720p test clip")] = None,
    frame_count: Annotated[
        int | None, Option("--frames", min=1, help="How many frames to time.", show_default="300; 16 if slow")
    ] = None,
) -> None:
    """Time each stage and a whole run, after a warm-up."""
    from vidsal_cli.jobs.benchmark import run_benchmark
    from vidsal_cli.pipeline.runner import Pipeline

    pipeline = Pipeline(model_options.create_config())
    is_slow = pipeline.device == "cpu" and (pipeline.model != "fast" or pipeline.flow_method == "ldof")
    progress_factory = create_progress_factory(report_options.quiet)
    report = run_benchmark(
        pipeline, video, frame_count or (16 if is_slow else 300), render_options.create_config(), progress_factory
    )
    if report_options.json:
        print_json(report)
        return
    if not report_options.quiet:
        model = "{model} with {flow} flow on {device} ({backend})".format_map(report["settings"])
        width, height = report["size"]
        print_message(
            f"{model}, {report['cores']} cores: {report['frames']} frames of {report['input']}, {width}×{height}"
        )
    rates = report["stage_fps"] | {"end to end": report["end_to_end_fps"], "plain transcode": report["transcode_fps"]}
    print_table(
        ["stage", "fps", "ms a frame"], [[name, f"{fps:.1f}", f"{1000 / fps:.2f}"] for name, fps in rates.items()]
    )
    print(f"End to end takes {report['times_transcode']}× the time of a plain transcode (libx264, veryfast).")
    peaks = ", ".join(f"{size} MB ({name})" for name, size in report["peak_memory_mb"].items())
    print("Peak memory:", peaks or "unknown")
