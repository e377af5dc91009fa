"""The mutable state of a training run, and the file that an interrupted run resumes from."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from vidsal_cli.core.atomic_files import write_atomically
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.models.networks.layers import Network
from vidsal_cli.training.config import TrainingConfig
from vidsal_cli.training.recipes import RECIPES, Recipe

_FORMAT_VERSION = "1"
_EMA_INTERVAL_STEPS = 4
_MAX_GRADIENT_NORM = 2.0
_ORIGINAL_FAST_INPUT_SIZES = [192, 256, 192, 256, 192, 256, 224]


@contextmanager
def _open_state(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except SafetensorError as error:
        raise VidsalError(f"{path} is corrupt: delete it to start again") from error


def list_network_tensors(state_path: Path) -> list[str]:
    with _open_state(state_path) as file:
        return [key.removeprefix("network/") for key in file.keys() if key.startswith("network/")]  # noqa: SIM118


def _create_optimizer(module: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    lr_factors = recipe.lr_factors if recipe.optimizer == "adamw" else {}
    parameters_by_group = defaultdict(list)
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            lr_factor = next((factor for pattern, factor in lr_factors.items() if pattern in name), 1)
            parameters_by_group[lr_factor, parameter.ndim > 1].append(parameter)
    groups = [
        {"params": parameters, "lr": recipe.learning_rate * lr_factor, "weight_decay": recipe.weight_decay * decays}
        for (lr_factor, decays), parameters in parameters_by_group.items()
    ]
    return torch.optim.SGD(groups, momentum=0.9) if recipe.optimizer == "sgd" else torch.optim.AdamW(groups, fused=True)


class TrainingState:
    def __init__(self, config: TrainingConfig, network: Network, feature_loss: nn.Module) -> None:
        """Resume from `path` if it exists. The parameters of `feature_loss` are trained, but are not in the output."""
        self.config, self.network = config, network
        self._ema = AveragedModel(network, multi_avg_fn=self._update_average, use_buffers=True).eval()
        self._trained = nn.ModuleList([network, feature_loss])
        self._stored_modules = {"network": network, "average": self.ema_network, "feature_loss": feature_loss}
        self.optimizer = _create_optimizer(self._trained, config.recipe)
        self.step, self.seconds = 0, 0.0
        self.log: list[dict[str, float]] = []
        if self.path.exists():
            self._load()
        self._scheduler = LambdaLR(self.optimizer, lambda _: config.get_lr_multiplier(self.step, self.progress))

    @property
    def ema_network(self) -> Network:
        """The exponential moving average of the weights, which is the run's output."""
        return cast(Network, self._ema.module)

    @property
    def path(self) -> Path:
        return self.config.state_path

    @property
    def progress(self) -> float:
        return self.config.get_progress(self.step, self.seconds)

    def apply_gradients(self) -> None:
        nn.utils.clip_grad_norm_(self._trained.parameters(), _MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1
        self._scheduler.step()
        if self.step <= _EMA_INTERVAL_STEPS or self.step % _EMA_INTERVAL_STEPS == 0:
            self._ema.update_parameters(self.network)

    def _update_average(self, averages: Any, parameters: Any, update_count: Any) -> None:
        """Average over about the last tenth of the steps, and at most the last 500."""
        get_ema_multi_avg_fn(1 - max(0.008, 36 / (self.step + 35)))(averages, parameters, update_count)

    def save(self) -> None:
        groups = {name: module.state_dict() for name, module in self._stored_modules.items()}
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, members in (groups | self.optimizer.state_dict()["state"]).items()
            for name, tensor in members.items()
        }
        metadata = {
            "format_version": _FORMAT_VERSION,
            "plan": json.dumps(self.config.serialize()),
            "position": json.dumps([self.step, self.seconds, self.log]),
        }
        with write_atomically(self.path) as temporary_path:
            safetensors.torch.save_file(tensors, temporary_path, metadata)

    def _load(self) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        with _open_state(self.path) as file:
            metadata = file.metadata() or {}
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, name = key.partition("/")[::2]
                groups[group][name] = file.get_tensor(key)
        if metadata.get("format_version") != _FORMAT_VERSION or not self._has_same_config(
            json.loads(metadata.get("plan", "{}"))
        ):
            raise VidsalError(f"{self.path} is an unfinished run with other settings: delete it, or choose another -o")
        for name, module in self._stored_modules.items():
            module.load_state_dict(groups.pop(name, {}))
        slots = {int(index): tensors for index, tensors in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": slots})
        # The fused optimizer ignores strides, so each moment needs the memory layout of its parameter.
        for parameter, moments in self.optimizer.state.items():
            moments |= {name: torch.empty_like(parameter).copy_(value) for name, value in moments.items() if value.ndim}
        self.step, self.seconds, self.log = json.loads(metadata["position"])
        self._ema.n_averaged.fill_(self.step)

    def _has_same_config(self, stored: dict[str, Any]) -> bool:
        """A run on the default input sizes of version 0.1 continues on the current defaults."""
        if stored.get("sizes") == _ORIGINAL_FAST_INPUT_SIZES and self.config.input_sizes == RECIPES["fast"].input_sizes:
            stored = stored | {"sizes": list(self.config.input_sizes)}
        return stored == json.loads(json.dumps(self.config.serialize()))
