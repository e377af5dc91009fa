"""Planning a batch: finding the videos and naming their outputs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.ownership import get_inode_id, read_manifest
from vidsal_cli.jobs.config import JobConfig
from vidsal_cli.jobs.fingerprints import get_path_id
from vidsal_cli.jobs.job import Job
from vidsal_cli.jobs.output_paths import OutputPaths, OutputSelection, get_default_output_paths
from vidsal_cli.jobs.resume import get_record_path, read_record
from vidsal_cli.media.directories import sort_naturally
from vidsal_cli.media.formats import STANDARD_STREAM, VIDEO_SUFFIXES


@dataclass
class Batch:
    jobs: list[Job] = field(default_factory=list)
    ignored_files: set[Path] = field(default_factory=set)
    """The real paths of the files in the searched directories that are neither inputs nor vidsal's outputs."""


def plan_batch(
    inputs: Sequence[Path],
    output_directory: Path | None,
    format: str | None,
    selection: OutputSelection,
    config: JobConfig,
    overwrite: bool = False,
) -> Batch:
    """Return one job for each distinct file of `inputs`, and for each video under a directory of `inputs`.

    If another input has the same stem, in this batch or an earlier one, a hash of the input's path is appended to it.
    """
    if STANDARD_STREAM in (*inputs, selection.tracks):
        raise UsageError("a batch cannot use stdin or stdout")
    if config.from_maps:
        raise UsageError("`from_maps` takes one video, not a batch")
    selection.validate_suffix(f".{format}")
    batch = Batch()
    real_sources: set[Path] = set()
    record_paths: set[Path] = set()
    for root in inputs:
        videos = list(_find_videos(root, output_directory, batch.ignored_files)) if root.is_dir() else [root]
        if not videos:
            raise UsageError(f"{root} contains no videos: for a directory of images, use `vidsal frames`")
        for source in videos:
            if source.resolve() in real_sources:
                continue
            real_sources.add(source.resolve())
            subdirectory = Path() if source == root else source.parent.relative_to(root)
            directory = output_directory / subdirectory if output_directory else source.parent
            stem = _choose_stem(source, directory, record_paths)
            record_paths.add(record_path := get_record_path(directory, stem))
            outputs = _name_outputs(directory, stem, selection, format)
            batch.jobs.append(Job(source, outputs, config, overwrite, record_path))
    batch.ignored_files -= real_sources
    return batch


def _choose_stem(source: Path, directory: Path, used_record_paths: set[Path]) -> str:
    path_id = get_path_id(source)
    record_path, unique_stem = get_record_path(directory, source.stem), f"{source.stem}-{path_id}"
    is_taken = record_path in used_record_paths or read_record(record_path).get("input", path_id) != path_id
    return unique_stem if is_taken or get_record_path(directory, unique_stem).exists() else source.stem


def _name_outputs(directory: Path, stem: str, selection: OutputSelection, format: str | None) -> OutputPaths:
    tracks, crop_path, contact_sheet = (
        path and directory / f"{stem}_{path.name}"
        for path in (selection.tracks, selection.crop_path, selection.contact_sheet)
    )
    selection = replace(selection, tracks=tracks, crop_path=crop_path, contact_sheet=contact_sheet)
    outputs = get_default_output_paths(directory, stem, selection, format)
    return replace(outputs, default_paths=frozenset(outputs.paths))


def _find_videos(root: Path, output_directory: Path | None, ignored_files: set[Path]) -> Iterator[Path]:
    """Yield the videos under `root`, through links too, and add other files to `ignored_files`."""
    visited_ids = {output_directory and get_inode_id(output_directory)} - {get_inode_id(root)}
    errors: list[OSError] = []
    for parent, subdirectory_names, file_names in os.walk(root, onerror=errors.append, followlinks=True):
        directory = Path(parent)
        if (inode_id := get_inode_id(directory)) in visited_ids:
            subdirectory_names.clear()
            continue
        visited_ids.add(inode_id)
        subdirectory_names[:] = sort_naturally(name for name in subdirectory_names if not name.startswith("."))
        output_names = read_manifest(directory)
        for path in (directory / name for name in sort_naturally(file_names) if not name.startswith(".vidsal-")):
            is_video = path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".")
            if is_video and not path.stem.endswith("_saliency"):
                yield path
            elif path.name not in output_names:
                ignored_files.add(path.resolve())
    # An unreadable directory becomes a job, so that its failure is reported like that of an unreadable file.
    yield from (Path(error.filename) for error in errors)
