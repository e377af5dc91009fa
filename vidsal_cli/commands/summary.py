"""Running the jobs of `run` and `frames`, and printing their warnings and summary."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import typer

from vidsal_cli.commands.console import create_progress_factory, print_json, print_message
from vidsal_cli.commands.groups import ReportOptions
from vidsal_cli.core.errors import DamagedInputError, UsageError, VidsalError
from vidsal_cli.jobs.job import Job, JobReport
from vidsal_cli.jobs.serialization import format_model_summary, serialize_summary
from vidsal_cli.media.formats import STANDARD_STREAM

_BROKEN_PIPE_EXIT_STATUS = 128 + 13
"""As for a process that SIGPIPE ends."""


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def run_and_report(
    jobs: Sequence[Job],
    output_paths: Sequence[Path],
    report_options: ReportOptions,
    ray_address: str | None = None,
    ignored_file_count: int = 0,
) -> None:
    """Run `jobs`, print a summary that names `output_paths`, and exit with the status of the worst result."""
    if report_options.json and STANDARD_STREAM in output_paths:
        raise UsageError("--json and an output cannot both use stdout")
    from vidsal_cli.jobs.runner import run_jobs

    start_time, reports_by_source = time.perf_counter(), {}
    try:
        with closing(run_jobs(jobs, create_progress_factory(report_options.quiet), ray_address)) as results:
            for report in results:
                reports_by_source[report.source] = report
                _print_warnings(report)
    except BrokenPipeError:
        # Otherwise the interpreter reports the same error when it flushes stdout on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_BROKEN_PIPE_EXIT_STATUS) from None
    reports = [reports_by_source[job.source] for job in jobs]
    summary = serialize_summary(jobs[0], reports, output_paths, time.perf_counter() - start_time, ignored_file_count)
    if report_options.json:
        print_json(summary)
    ignored_text = f"{format_count(ignored_file_count, 'other file')} left out" if ignored_file_count else ""
    if not report_options.quiet:
        settings, scope = summary["settings"], ", ".join(filter(None, (_format_scope(jobs, reports), ignored_text)))
        speed = f" ({summary['fps']:.1f} fps, {format_model_summary(settings)})" if summary["frames"] else ""
        names = ", ".join("stdout" if path == STANDARD_STREAM else str(path) for path in output_paths)
        print_message(
            f"{format_count(summary['frames'], 'frame')}{scope} in {summary['seconds']:.1f} s{speed} → {names}"
        )
    elif ignored_text:
        print_message(f"vidsal: {ignored_text}")
    if any(report.error for report in reports):
        raise typer.Exit(VidsalError.exit_status)
    if summary["damaged"]:
        raise typer.Exit(DamagedInputError.exit_status)


def _print_warnings(report: JobReport) -> None:
    for line in filter(None, (*report.warnings, report.format_decode_error(), report.error)):
        print_message(f"vidsal: {line}")


def _format_scope(jobs: Sequence[Job], reports: Sequence[JobReport]) -> str:
    if not jobs[0].resume_path:
        return f" of {len(jobs)} sequences" if len(jobs) > 1 else ""
    counts = {
        "already done": sum(report.is_skipped for report in reports),
        "failed": sum(bool(report.error) for report in reports),
    }
    details = (f"{count} {status}" for status, count in counts.items() if count)
    return ", ".join((f" of {format_count(len(jobs), 'video')}", *details))
