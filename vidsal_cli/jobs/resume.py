"""Resume records, which let a batch skip a job whose input, settings, weights and outputs are unchanged.

A record is a JSON object with no path in it. Format 1 (vidsal 0.1.0) has no `version`, `settings` or `weights`.
"""

import hashlib
import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from vidsal_cli import __version__
from vidsal_cli.core.atomic_files import write_atomically
from vidsal_cli.core.ownership import record_output
from vidsal_cli.jobs.fingerprints import compute_digest, get_file_fingerprint, get_path_id
from vidsal_cli.jobs.job import Job, JobReport
from vidsal_cli.jobs.serialization import serialize_model_request, serialize_settings
from vidsal_cli.models.weights import BUNDLED_DIRECTORY

RECORD_DIRECTORY_NAME = ".vidsal"
_FORMAT_VERSION = 2


def get_record_path(directory: Path, stem: str) -> Path:
    """Stems that differ only in case get one record, as their outputs are one file on macOS and Windows."""
    return directory.resolve() / RECORD_DIRECTORY_NAME / f"{stem.casefold()}.json"


def read_record(path: Path | None) -> dict[str, Any]:
    """Return the record, or an empty one if it is absent or malformed."""
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except OSError, ValueError, TypeError:
        return {}


def write_record(path: Path, job: Job, settings_digest: str, report: JobReport) -> None:
    """`settings_digest` must date from before the run, so that an input that changed meanwhile runs again."""
    weight_paths = map(Path, report.model_description.get("weights", ()))
    bundled_names = [weights.name for weights in weight_paths if weights.parent == BUNDLED_DIRECTORY]
    record = {
        "version": _FORMAT_VERSION,
        "input": get_path_id(job.source),
        "settings": settings_digest,
        "weights": {name: _hash_file(BUNDLED_DIRECTORY / name) for name in bundled_names},
        "outputs": _compute_outputs_digest(job),
        "damage": report.decode_error,
        "source_intact": report.is_source_intact,
    }
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(record))


def find_completed_report(job: Job) -> JobReport | None:
    """Return a report with `is_skipped` set if the job's record is up to date."""
    record = read_record(job.resume_path)
    with suppress(OSError, KeyError, ValueError, TypeError):
        if (
            record["settings"] == compute_settings_digest(job)
            and record["outputs"] == _compute_outputs_digest(job)
            and all(_hash_file(BUNDLED_DIRECTORY / name) == digest for name, digest in dict(record["weights"]).items())
        ):
            return JobReport(
                job.source,
                job.outputs.paths,
                decode_error=record["damage"],
                is_skipped=True,
                is_source_intact=record["source_intact"],
            )
    return None


def adopt_format1_outputs(job: Job) -> None:
    """Add the job's output files to the manifest if a format-1 record shows that they are unchanged."""
    record = read_record(job.resume_path)
    with suppress(FileNotFoundError, KeyError):
        if "version" not in record and record["outputs"] == _compute_outputs_digest(job):
            for path in job.outputs.files:
                record_output(path)


def compute_settings_digest(job: Job) -> str:
    settings = serialize_model_request(job.config) | serialize_settings(job.config)
    fingerprints = [get_file_fingerprint(path) for path in (job.source, *job.config.input_paths)]
    return compute_digest(__version__, json.dumps(settings, sort_keys=True), get_path_id(job.source), fingerprints)


def _compute_outputs_digest(job: Job) -> str:
    frame_files = (path for directory in job.outputs.directories for path in sorted(directory.glob("[!.]*")))
    fingerprints = [get_file_fingerprint(path) for path in (*job.outputs.files, *frame_files)]
    return compute_digest([path.name for path in job.outputs.paths], fingerprints)


@cache
def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
