"""The configuration of one training run. Importing this does not import torch."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vidsal_cli.training.recipes import Recipe

_WARMUP_STEPS = 60


@dataclass(frozen=True)
class TrainingConfig:
    architecture: str
    recipe: Recipe
    output: Path
    dataset_roots: tuple[Path, ...]
    """Data sets in their publishers' layouts."""
    custom_directories: tuple[tuple[Path, Path], ...]
    """Pairs of a frames directory and a masks directory."""
    flow_method: str
    input_sizes: tuple[int, ...]
    """Each is used for an equal fraction of the run."""
    max_steps: int | None
    max_minutes: float | None
    initial_weights: Path | None = None
    validation_sequences: tuple[str, ...] = ()
    frame_stride: int = 1
    freeze_extractor: bool = False
    calibrate: bool = False
    seed: int = 0
    int8: bool = False
    teacher_weights: Path | None = None
    unlabeled_roots: tuple[Path, ...] = ()
    """Videos and images that the teacher labels."""
    distill_features: bool = False
    overwrite: bool = False

    @property
    def run_directory(self) -> Path:
        """Contains the log, its plot and the state that an interrupted run resumes from."""
        return self.output.with_name(f"{self.output.stem}_run")

    @property
    def state_path(self) -> Path:
        return self.run_directory / "state.safetensors"

    @property
    def cpu_frozen_prefixes(self) -> tuple[str, ...]:
        recipe, is_distillation = self.recipe, self.initial_weights and self.teacher_weights
        return recipe.cpu_frozen_prefixes + (recipe.cpu_distillation_frozen_prefixes if is_distillation else ())

    def get_progress(self, step: int, seconds: float) -> float:
        """Return the completed fraction of the run, 0 to 1, by the nearer of the two limits."""
        by_steps = 0 if self.max_steps is None else step / self.max_steps if self.max_steps else 1
        by_time = seconds / (60 * self.max_minutes) if self.max_minutes else 0
        return min(max(by_steps, by_time), 1)

    def get_input_size(self, progress: float) -> int:
        return self.input_sizes[min(int(progress * len(self.input_sizes)), len(self.input_sizes) - 1)]

    def get_lr_multiplier(self, step: int, progress: float) -> float:
        """Constant for the paper's SGD; linear warmup and cosine decay for AdamW."""
        if self.recipe.optimizer == "sgd":
            return 1
        warmup = min(max((step + 1) / _WARMUP_STEPS, progress * 10), 1)
        return warmup * (0.01 + 0.99 * (1 + math.cos(math.pi * progress)) / 2)

    def serialize(self) -> dict[str, Any]:
        """Return the record stored in weight files and training states. Paths are reduced to names for privacy."""
        directories = [*self.dataset_roots, *(frames for frames, _ in self.custom_directories)]
        record = {
            "architecture": self.architecture,
            "recipe": self.recipe.serialize(),
            "flow": self.flow_method,
            "sizes": self.input_sizes,
            "steps": self.max_steps,
            "minutes": self.max_minutes,
            "init": self.initial_weights and self.initial_weights.name,
            "hold_out": self.validation_sequences,
            "every": self.frame_stride,
            "freeze_extractor": self.freeze_extractor,
            "calibrate": self.calibrate,
            "seed": self.seed,
            "int8": self.int8,
            "data": [directory.resolve().name for directory in directories],
        }
        if self.teacher_weights:
            record["teacher"] = self.teacher_weights.name
            record["unlabeled"] = [root.resolve().name for root in self.unlabeled_roots]
            record["distill_features"] = self.distill_features
        return record
