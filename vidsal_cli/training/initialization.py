"""The weights that a training run starts from."""

import safetensors.torch
import torch
from torch import Tensor

from vidsal_cli.core.errors import UsageError
from vidsal_cli.models.hub import download_hub_file
from vidsal_cli.models.networks.large import Large
from vidsal_cli.models.networks.layers import Network
from vidsal_cli.models.networks.paper import Paper
from vidsal_cli.models.networks.vision_transformer import resample_position_embedding
from vidsal_cli.models.registry import MODEL_SPECS, get_network_name
from vidsal_cli.models.weights import Weights
from vidsal_cli.training.config import TrainingConfig
from vidsal_cli.training.state import list_network_tensors

_EXTRACTOR_PREFIX = "extract."


def initialize_network(config: TrainingConfig, weights: Weights | None) -> Network:
    """Build the network from `weights`, the content of `config.initial_weights`, or else from a pretrained encoder.

    If the run will resume, return the form of the network that its state holds, with no weights loaded.
    """
    if config.state_path.exists():
        return MODEL_SPECS[get_network_name(config.architecture, list_network_tensors(config.state_path))].build()
    network = MODEL_SPECS[get_network_name(config.architecture, weights.tensors if weights else ())].build()
    if weights is None:
        _load_pretrained_encoder(network, config)
    elif weights.architecture == config.architecture and not config.freeze_extractor:
        network.load_arrays(weights.tensors)
    elif (
        config.max_steps != 0
        and isinstance(network, Paper)
        and any(name.startswith(_EXTRACTOR_PREFIX) for name in weights.tensors)
    ):
        tensors = {name: torch.from_numpy(array) for name, array in weights.tensors.items()}
        _load_submodule(network, _EXTRACTOR_PREFIX, tensors)
    else:
        raise UsageError(
            f"{config.initial_weights} holds `{weights.architecture}`, which `{config.architecture}` cannot start from"
        )
    return network


def _load_pretrained_encoder(network: Network, config: TrainingConfig) -> None:
    if config.recipe.pretrained_encoder is None:
        raise UsageError(
            f"`{config.architecture}` starts from a trained model: add --init with `paper` or an `amulet` file"
        )
    path = download_hub_file(*config.recipe.pretrained_encoder, "model.safetensors", "use --init")
    tensors = safetensors.torch.load_file(path)
    if isinstance(network, Large):
        tensors["pos_embed"] = resample_position_embedding(tensors["pos_embed"])
    prefix = _EXTRACTOR_PREFIX * hasattr(network, "extract") + "encoder."
    _load_submodule(network, prefix, {prefix + name: tensor for name, tensor in tensors.items()})


def _load_submodule(network: Network, prefix: str, tensors: dict[str, Tensor]) -> None:
    """A first layer that was trained on RGB alone gets zero weights for the three flow channels."""
    state = network.state_dict()
    for name in (name for name in state if name.startswith(prefix)):
        tensor = tensors[name]
        state[name] = tensor if tensor.shape == state[name].shape else torch.cat([tensor, torch.zeros_like(tensor)], 1)
    network.load_state_dict(state)
