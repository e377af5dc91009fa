"""The records that describe a job and its result."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vidsal_cli.core.errors import UsageError
from vidsal_cli.jobs.config import JobConfig
from vidsal_cli.jobs.output_paths import OutputPaths
from vidsal_cli.media.containers import select_encoding


@dataclass(frozen=True)
class Job:
    """One source and its outputs. It is picklable, so that Ray can run it."""

    source: Path
    outputs: OutputPaths
    config: JobConfig = field(default_factory=JobConfig)
    overwrite: bool = False
    resume_path: Path | None = None
    """The resume record of a batch job. A batch job reports its failure instead of raising it."""

    def __post_init__(self) -> None:
        render = self.config.render
        if self.outputs.crop_path and render.render != "reframe":
            raise UsageError("`crop_path` requires `render` reframe")
        if self.outputs.video:
            select_encoding(self.outputs.video, render.encoder_config)
        elif render.codec or render.keep_hdr or render.size:
            raise UsageError("`codec`, `keep_hdr` and `size` apply to a video output, but no video is written")

    def derive_for_sequence(self, source: Path, is_only_sequence: bool) -> Job:
        """Return the job for the subdirectory `source` of this job's source."""
        outputs, config = self.outputs.derive_for_sequence(source.name, is_only_sequence), self.config
        if config.from_maps and ((config.from_maps / source.name).is_dir() or not is_only_sequence):
            config = replace(config, from_maps=config.from_maps / source.name)
        return replace(self, source=source, outputs=outputs, config=config)


@dataclass
class JobReport:
    source: Path
    output_paths: list[Path]
    frame_count: int = 0
    elapsed_seconds: float = 0
    decode_error: str | None = None
    """Describes the part of the source, or of the background, that is corrupt."""
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    is_skipped: bool = False
    is_source_intact: bool = False
    """Whether `decode_error`, if there is one, is only about the background."""
    model_description: dict[str, Any] = field(default_factory=dict)
    """Empty if no model ran."""

    def format_decode_error(self) -> str | None:
        prefix = "damaged " if self.is_source_intact else f"{self.source} is damaged: "
        return self.decode_error and prefix + self.decode_error

    @classmethod
    def from_error(cls, source: Path, message: str) -> JobReport:
        return cls(source, [], error=message if str(source) in message else f"{source}: {message}")
