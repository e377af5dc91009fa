"""Running a batch on Ray, with one task per job. Every node must see the same paths."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from vidsal_cli.core.errors import VidsalError, format_error
from vidsal_cli.core.progress import ProgressFactory
from vidsal_cli.jobs.job import Job, JobReport
from vidsal_cli.jobs.result_sources import Model
from vidsal_cli.pipeline.config import ModelConfig
from vidsal_cli.pipeline.runner import create_pipeline

JobFunction = Callable[[Job, Model], JobReport]

_MAX_RETRIES = 2
_CONNECT_TIMEOUT_SECONDS = 10
_CORES_PER_TASK = 4
_WORKER_ENVIRONMENT_VARIABLES = ("OPENCV_LOG_LEVEL", "OPENCV_IO_MAX_IMAGE_PIXELS")


@lru_cache(1)
def _load_pipeline(config: ModelConfig) -> Model:
    """Cached, so that a worker process loads the model once."""
    return create_pipeline(config)


def _run_task(run_job: JobFunction, job: Job, working_directory: Path) -> JobReport:
    try:
        os.chdir(working_directory)
        pipeline = _load_pipeline(job.config.model)
    except (VidsalError, OSError) as error:
        return JobReport.from_error(job.source, format_error(error))
    return run_job(job, pipeline)


def _check_reachable(address: str) -> None:
    """Fail early, as `ray.init` retries for minutes and ignores SIGINT."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_SECONDS).close()


@contextmanager
def _connect_to_ray(address: str) -> Iterator[Any]:
    # Ray reads these on import. The second keeps a cluster on loopback on every system, despite its name.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0" if address == "local" else "1"
    import ray

    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        options |= {"include_dashboard": False, "num_cpus": os.process_cpu_count(), "object_store_memory": 100 * 2**20}
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        _check_reachable(address)
        # Even with the dashboard and statistics off, Ray's API server would query the cloud metadata addresses.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init(address, **options)
    except Exception as error:  # Ray reports a start-up timeout as a plain Exception
        raise VidsalError(f"cannot use Ray at {address}: {format_error(error)}") from error
    signal.signal(signal.SIGTERM, sigterm_handler)
    try:
        # Ray reports a dead worker on stdout, which is reserved for JSON.
        with redirect_stdout(sys.stderr):
            yield ray
    finally:
        ray.shutdown()


def run_jobs_on_ray(
    jobs: Sequence[Job], address: str, run_job: JobFunction, progress_factory: ProgressFactory
) -> Generator[JobReport]:
    """Yield the reports in order of completion. A task whose worker dies is retried `_MAX_RETRIES` times."""
    with _connect_to_ray(address) as ray, progress_factory("videos", 1) as advance:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        allows_gpu = jobs[0].config.model.device.startswith(("auto", "cuda"))
        gpu_count = int(allows_gpu and any(node.get("GPU") for node in nodes))
        max_core_count = max(node.get("CPU", 0) // (node.get("GPU", 1) if gpu_count else 1) for node in nodes)
        environment = {name: os.environ[name] for name in _WORKER_ENVIRONMENT_VARIABLES if name in os.environ}
        remote_task = ray.remote(max_calls=0)(_run_task).options(
            num_cpus=min(_CORES_PER_TASK, max(max_core_count, 1)),
            num_gpus=gpu_count,
            max_retries=_MAX_RETRIES,
            runtime_env={"env_vars": environment},
        )
        running_jobs = {remote_task.remote(run_job, job, Path.cwd()): job for job in jobs}
        while running_jobs:
            (reference,), _ = ray.wait(list(running_jobs))
            job = running_jobs.pop(reference)
            try:
                yield ray.get(reference)
            except ray.exceptions.RayError as error:
                yield JobReport.from_error(job.source, f"its worker failed ({format_error(error)[-200:]})")
            advance(1 / len(jobs))
