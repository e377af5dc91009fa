"""Naming the outputs of a job, and validating them against its inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.ownership import get_inode_id, validate_not_input
from vidsal_cli.media.containers import CONTAINERS, Content
from vidsal_cli.media.formats import IMAGE_SUFFIXES, STANDARD_STREAM, VIDEO_SUFFIXES

_OUTPUT_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_OTHER_MEDIA_SUFFIX = re.compile(r"\.(aac|aiff|flac|jp2|jxl|m3u8|m4a|mp3|mpd|opus|p[gp]m|svg|tga|wav|yuv)")
_UNWRITABLE_SUFFIXES = (VIDEO_SUFFIXES | IMAGE_SUFFIXES) - {*CONTAINERS, *_OUTPUT_IMAGE_SUFFIXES}


@dataclass(frozen=True)
class OutputPaths:
    video: Path | None = None
    image: Path | None = None
    """The first frame, rendered."""
    images: Path | None = None
    """The directory for every frame, rendered."""
    maps: Path | None = None
    flow: Path | None = None
    tracks: Path | None = None
    crop_path: Path | None = None
    contact_sheet: Path | None = None
    default_paths: frozenset[Path] = frozenset()
    """The paths that are named after the source."""

    @property
    def files(self) -> list[Path]:
        return [path for path in self.paths if path not in (STANDARD_STREAM, *self.directories)]

    @property
    def directories(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, (self.images, self.maps, self.flow))))

    @property
    def paths(self) -> list[Path]:
        files = (self.video, self.image, self.tracks, self.crop_path, self.contact_sheet)
        return [*filter(None, files), *self.directories]

    @property
    def needs_frame_indices(self) -> bool:
        return bool(self.directories or self.tracks or self.crop_path)

    @property
    def is_single_image(self) -> bool:
        return self.paths == [self.image]

    def derive_for_sequence(self, name: str, is_only_sequence: bool) -> OutputPaths:
        """Add a subdirectory to each directory. With several sequences, `a.ext` becomes `a/<name>.ext`."""
        mapping = {path: path / name for path in self.directories}
        if not is_only_sequence:
            if STANDARD_STREAM in self.paths:
                raise UsageError("stdout takes one sequence: choose it with `sequences`")
            mapping |= {path: path.with_suffix("") / f"{name}{path.suffix}" for path in self.files}
        changes: dict[str, Any] = {key: mapping[path] for key, path in vars(self).items() if path in mapping}
        default_paths = frozenset(mapping.get(path, path) for path in self.default_paths)
        return replace(self, **changes, default_paths=default_paths)


@dataclass(frozen=True)
class OutputSelection:
    """The requested outputs, apart from the path of the rendered one."""

    content: Content = "color"
    maps: bool = False
    flow: bool = False
    tracks: Path | None = None
    crop_path: Path | None = None
    contact_sheet: Path | None = None

    def __post_init__(self) -> None:
        for name, path, suffixes in (
            ("tracks", None if self.tracks == STANDARD_STREAM else self.tracks, (".jsonl", ".csv")),
            ("crop_path", self.crop_path, (".csv",)),
            ("contact_sheet", self.contact_sheet, _OUTPUT_IMAGE_SUFFIXES),
        ):
            if path and path.suffix.lower() not in suffixes:
                raise UsageError(f"{path}: `{name}` must end in {' or '.join(suffixes)}")

    @property
    def implies_video(self) -> bool:
        """Whether a video is written if neither an output path nor a format is given."""
        return not (self.maps or self.contact_sheet or self.tracks == STANDARD_STREAM)

    def validate_suffix(self, suffix: str) -> None:
        if suffix in _UNWRITABLE_SUFFIXES or _OTHER_MEDIA_SUFFIX.fullmatch(suffix):
            choices = ", ".join([*CONTAINERS, *_OUTPUT_IMAGE_SUFFIXES[:2]])
            raise UsageError(f"cannot write {suffix} files: choose {choices} or a directory")
        if self.content == "alpha" and suffix in (".mp4", ".jpg", ".jpeg"):
            raise UsageError(
                f"{suffix} cannot store a cutout's alpha: choose .mov (ProRes 4444), .webm (VP9) or a PNG directory"
            )


def plan_output_paths(source: Path, output: Path | None, selection: OutputSelection) -> OutputPaths:
    """Return the outputs of a single `source`. `output` is a video, an image, a directory, stdout or None."""
    if output == selection.tracks == STANDARD_STREAM:
        raise UsageError("`output` and `tracks` cannot both be stdout")
    if output is None or output == STANDARD_STREAM:
        return _plan_paths_beside_source(source, output, selection)
    suffix = output.suffix.lower()
    selection.validate_suffix(suffix)
    paths = replace(
        get_default_output_paths(output.parent, output.stem, selection), video=None, default_paths=frozenset()
    )
    if suffix in CONTAINERS:
        return replace(paths, video=output)
    if suffix in _OUTPUT_IMAGE_SUFFIXES:
        return replace(paths, image=output)
    return replace(paths, images=None if paths.maps else output, maps=paths.maps and output, flow=paths.flow and output)


def _plan_paths_beside_source(source: Path, output: Path | None, selection: OutputSelection) -> OutputPaths:
    # `.` and `..` have no name of their own.
    anchor = source.resolve() if source.name in ("", "..") else source
    paths = get_default_output_paths(anchor.parent, anchor.name if source.is_dir() else anchor.stem, selection)
    paths = replace(paths, video=output or paths.video)
    if source == STANDARD_STREAM and paths.default_paths.intersection(paths.paths):
        raise UsageError("stdin has no name to derive an output path from: give `output` a path")
    return paths


def get_default_output_paths(
    directory: Path, stem: str, selection: OutputSelection, format: str | None = None
) -> OutputPaths:
    """Return paths in `directory` that start with `stem`. `format` is a video suffix without the dot, or `png`."""
    if not format and selection.implies_video:
        format = "mov" if selection.content == "alpha" else "mp4"
    video = directory / f"{stem}_saliency.{format}" if format and format != "png" else None
    images = directory / f"{stem}_saliency" if format == "png" else None
    maps = directory / f"{stem}_maps" if selection.maps else None
    flow = directory / f"{stem}_flow" if selection.flow else None
    default_paths = frozenset(filter(None, (video, images, maps, flow)))
    return OutputPaths(
        video, None, images, maps, flow, selection.tracks, selection.crop_path, selection.contact_sheet, default_paths
    )


def validate_output_paths(all_outputs: Sequence[OutputPaths], input_paths: Sequence[Path]) -> None:
    """Raise `UsageError` if an output could replace another output, or one of the input files or directories."""
    files = [path for outputs in all_outputs for path in outputs.files]
    validate_not_input(files, input_paths)
    for outputs in all_outputs:
        real_paths = [path.resolve() for path in outputs.files]
        if duplicates := [path for path in real_paths if real_paths.count(path) > 1]:
            raise UsageError(f"{duplicates[0]} is given for two outputs")
    # The target directory of a linked PNG counts too, as a frame written there could replace it.
    png_directories = {path.resolve().parent for path in input_paths if path.suffix.lower() == ".png"}
    input_ids = set(map(get_inode_id, (*input_paths, *png_directories))) - {None}
    for path in (path for outputs in all_outputs for path in outputs.directories):
        if path.resolve().exists() and not path.resolve().is_dir():
            raise UsageError(f"{path} is a file, so it cannot be the output directory")
        if get_inode_id(path) in input_ids:
            raise UsageError(f"{path} contains input images, which could be overwritten: choose another output")
