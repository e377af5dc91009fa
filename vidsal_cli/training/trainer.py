"""The training loop of every recipe."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from vidsal_cli.core.allocator import configure_allocator
from vidsal_cli.core.errors import UsageError, VidsalError
from vidsal_cli.core.ownership import OverwritePolicy, validate_not_input, validate_output_file, write_output
from vidsal_cli.core.progress import ProgressFactory, no_progress
from vidsal_cli.models.networks.layers import Network
from vidsal_cli.models.networks.paper import Paper
from vidsal_cli.models.precision import autocast, select_dtype
from vidsal_cli.models.protocols import preprocess_flow
from vidsal_cli.models.registry import MODEL_SPECS
from vidsal_cli.models.weights import Weights, load_weights, save_weights
from vidsal_cli.ops.masks import compute_mask_iou
from vidsal_cli.training.augmentation import apply_color_jitter, apply_flow_jitter
from vidsal_cli.training.batches import Batch, list_examples, load_batches, prepare_batch
from vidsal_cli.training.config import TrainingConfig
from vidsal_cli.training.curves import LOG_FILE_NAMES, render_log_files
from vidsal_cli.training.datasets import Example
from vidsal_cli.training.distillation import FeatureLoss, Teacher
from vidsal_cli.training.example_pool import ExamplePool
from vidsal_cli.training.flow_cache import FlowCache
from vidsal_cli.training.initialization import initialize_network
from vidsal_cli.training.losses import LOSSES
from vidsal_cli.training.samples import create_plain_sample
from vidsal_cli.training.state import TrainingState
from vidsal_cli.training.teacher_cache import label_with_teacher

_LOG_COUNT = 50
_VALIDATION_COUNT = 5
_MIN_SECONDS_TO_PLOT_EACH_LOG = 50
_MAX_VALIDATION_FRAMES = 40
_CALIBRATION_THRESHOLDS = [step / 4 for step in range(-4, 25)]


class Trainer:
    def __init__(
        self, config: TrainingConfig, device: str, cache_directory: Path, create_progress: ProgressFactory = no_progress
    ) -> None:
        self.config, self.device, self._create_progress = config, device, create_progress
        self._input_spec = MODEL_SPECS[config.architecture].input
        uses_bfloat16 = device != "cpu" or config.recipe.uses_cpu_bfloat16
        self._dtype = select_dtype(device, training=True) if uses_bfloat16 else torch.float32
        validate_not_input([config.output], filter(None, (config.initial_weights, config.teacher_weights)))
        validate_output_file(config.output, OverwritePolicy(config.overwrite))
        examples, validation = list_examples(config)
        self._validation_examples = validation[:: math.ceil(len(validation) / _MAX_VALIDATION_FRAMES) or 1]
        torch.manual_seed(config.seed)
        weights = load_weights(config.initial_weights) if config.initial_weights else None
        self._initial_record = weights and weights.training
        network = initialize_network(config, weights).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if config.freeze_extractor:
            _require_paper(network, "--freeze-extractor").extract.requires_grad_(False)
        if config.calibrate:
            _require_paper(network, "--calibrate")
        self._feature_loss = FeatureLoss().to(device) if config.distill_features else nn.Module()
        self.state = TrainingState(config, network, self._feature_loss)
        # Frozen after the optimizer is built, so that a run can resume on another device.
        for name, parameter in network.named_parameters():
            if device == "cpu" and name.startswith(config.cpu_frozen_prefixes):
                parameter.requires_grad_(False)
        # The log of a resumed run is rebuilt from its state.
        self._log_policy = OverwritePolicy(config.overwrite or self.state.step > 0)
        for name in LOG_FILE_NAMES:
            validate_output_file(config.run_directory / name, self._log_policy)
        flow_cache = FlowCache(cache_directory, config.flow_method)
        self._teacher = Teacher(config.teacher_weights, device) if config.teacher_weights else None
        if self._teacher:
            examples += label_with_teacher(config.unlabeled_roots, self._teacher, flow_cache, create_progress)
        self.pool = ExamplePool(examples, config.recipe.still_fraction, flow_cache)

    def run(self, save_interval_seconds: float = 120) -> dict[str, Any]:
        """Train to the configured limit and write the weights. Return the record that the file stores."""
        config, state = self.config, self.state
        configure_allocator(of_any_size=True)
        config.run_directory.mkdir(parents=True, exist_ok=True)
        cached_examples = self.pool.examples * config.recipe.caches_flow + self._validation_examples
        self.pool.flow_cache.fill(cached_examples, self.device, self._create_progress)
        if config.freeze_extractor:
            self._cache_side_maps()
        saved_seconds = state.seconds
        for _ in self._iterate_steps():
            if state.seconds - saved_seconds >= save_interval_seconds and state.progress < 1:
                state.save()
                saved_seconds = state.seconds
        record = config.serialize() | {
            "steps_done": state.step,
            "minutes_spent": round(state.seconds / 60, 1),
            "device": self.device,
            "last": state.log[-1] if state.log else {},
            "calibration": self._calibrate() if config.calibrate else None,
            "started_from": self._initial_record,
        }
        weights = Weights(config.architecture, state.ema_network.to_arrays(), record)
        save_weights(weights, config.output, config.int8, OverwritePolicy(config.overwrite))
        state.path.unlink(missing_ok=True)
        return record

    def _iterate_steps(self) -> Iterator[None]:
        config, state = self.config, self.state
        steps = takewhile(lambda step: config.get_progress(step, state.seconds) < 1, count(state.step))
        steps_and_sizes = ((step, config.get_input_size(config.get_progress(step, state.seconds))) for step in steps)
        losses: list[float] = []
        with self._create_progress(f"train {config.architecture}", 1) as advance:
            advance(state.progress)
            step_start = time.monotonic()
            for batch in load_batches(config, self.pool, steps_and_sizes, self.device):
                if (previous_progress := state.progress) == 1:
                    break
                losses.append(self._run_training_step(batch))
                state.seconds += time.monotonic() - step_start
                advance(state.progress - previous_progress)
                if _crosses_interval(previous_progress, state.progress, _LOG_COUNT):
                    validates = _crosses_interval(previous_progress, state.progress, _VALIDATION_COUNT)
                    self._append_log(float(np.mean(losses)), batch["frame"].shape[-1], validates)
                    losses.clear()
                yield
                step_start = time.monotonic()

    def _run_training_step(self, batch: Batch) -> float:
        recipe, (batch_size, _, _, size) = self.config.recipe, batch["frame"].shape
        torch.manual_seed(hash((self.config.seed, self.state.step)))  # a resumed run draws the same augmentation
        if recipe.jitters_color:
            batch["frame"] = apply_color_jitter(batch["frame"])
        if self._input_spec.camera_motion == "affine":
            batch["flow"] = apply_flow_jitter(batch["flow"])
        chunk_size = max(recipe.max_cpu_batch_pixels // size**2, 1) if self.device == "cpu" else batch_size
        losses = []
        for start in range(0, batch_size, chunk_size):
            inputs = {name: tensor[start : start + chunk_size] for name, tensor in batch.items()}
            label = inputs.pop("label")
            loss = self._compute_loss(inputs, label) * len(label) / batch_size
            loss.backward()
            losses.append(loss.detach())
        self.state.apply_gradients()
        if not math.isfinite(total := torch.stack(losses).sum().item()):
            raise VidsalError(f"the loss is {total} at step {self.state.step}: try a lower --rate")
        return total

    def _compute_loss(self, inputs: Batch, label: Tensor) -> Tensor:
        with autocast(self.device, self._dtype):
            prediction = self.state.network(**inputs)
        loss = LOSSES[self.config.recipe.loss](prediction, label)
        if self._teacher and self.config.distill_features:
            teacher_features = self._teacher.predict(inputs["frame"], inputs["flow"]).features
            loss = loss + (2 - 1.5 * self.state.progress) * self._feature_loss(prediction.features, teacher_features)
        return loss

    def _append_log(self, loss: float, input_size: int, validates: bool) -> None:
        state = self.state
        row = {"step": state.step, "minutes": round(state.seconds / 60, 2), "size": input_size, "loss": round(loss, 5)}
        if validates and self._validation_examples:
            row["held_out_J"] = round(self._compute_validation_ious([0])[0], 4)
        state.log.append(row)
        if validates or state.seconds > _MIN_SECONDS_TO_PLOT_EACH_LOG:
            for name, content in zip(LOG_FILE_NAMES, render_log_files(state.log), strict=True):
                with write_output(self.config.run_directory / name, self._log_policy) as temporary_path:
                    temporary_path.write_bytes(content)

    def _load_plain_batch(self, example: Example) -> tuple[Batch, Tensor]:
        sample = create_plain_sample(self.pool, example, self._input_spec.size)
        if self._input_spec.camera_motion is None:
            del sample["flow"]
        else:
            sample["flow"] = preprocess_flow(sample["flow"], self._input_spec)
        inputs = prepare_batch(default_collate([sample]), self.device)
        return inputs, inputs.pop("label")

    @torch.no_grad()
    def _compute_validation_ious(self, thresholds: Sequence[float]) -> list[float]:
        """Return the mean IoU at each threshold on the logits."""
        ious = []
        for example in self._validation_examples:
            inputs, label = self._load_plain_batch(example)
            with autocast(self.device, self._dtype):
                logits = self.state.ema_network(**inputs).logits[0, 0].float().cpu().numpy()
            expected = label[0, 0].cpu().numpy() > 0.5
            ious.append([compute_mask_iou(logits > threshold, expected, 1) for threshold in thresholds])
        return np.mean(ious, 0).tolist()

    def _calibrate(self) -> float:
        """Shift the logits so that zero is the best validation threshold: the balanced loss inflates every map."""
        ious = self._compute_validation_ious(_CALIBRATION_THRESHOLDS)
        _, threshold = max(zip(ious, _CALIBRATION_THRESHOLDS, strict=True))
        _require_paper(self.state.ema_network, "--calibrate").subtract_logit_bias(threshold)
        return threshold

    @torch.no_grad()
    def _cache_side_maps(self) -> None:
        network = _require_paper(self.state.ema_network, "--freeze-extractor")
        with self._create_progress("side maps", len(self.pool.examples)) as advance, autocast(self.device, self._dtype):
            for example in self.pool.examples:
                side_maps = network.side_maps(**self._load_plain_batch(example)[0])
                self.pool.side_maps[example] = side_maps[0].permute(1, 2, 0).half().cpu().numpy()
                advance(1)


def _crosses_interval(previous_progress: float, progress: float, interval_count: int) -> bool:
    return int(progress * interval_count) > int(previous_progress * interval_count)


def _require_paper(network: Network, option: str) -> Paper:
    if not isinstance(network, Paper):
        raise UsageError(f"{option} applies to `paper` and its ablations")
    return network
