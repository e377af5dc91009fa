"""SAM's position embeddings for one input size."""

from typing import Any

import torch
from torch import Tensor

_FEATURE_STRIDE = 16
_PATCH_STRIDE = 4


class PositionEmbeddings:
    """Computed in float32, as 16 bits cannot resolve their angles, and stored in `dtype`."""

    def __init__(self, model: Any, input_size: int, dtype: torch.dtype) -> None:
        grid_size, device = input_size // _FEATURE_STRIDE, model.no_memory_embedding.device
        indices = torch.arange(grid_size, dtype=torch.float32, device=device)
        grid = torch.stack(torch.meshgrid(indices, indices, indexing="xy"), -1)

        def compute_sine_embedding(encoding: Any) -> Tensor:
            return flatten_to_tokens(encoding((1, 1, grid_size, grid_size), device, torch.float32)).to(dtype)

        patch_grid_size = (input_size // _PATCH_STRIDE,) * 2
        self.patches = model.vision_encoder.backbone._get_pos_embed(patch_grid_size).contiguous().to(dtype)
        self.features = compute_sine_embedding(model.vision_encoder.neck.position_encoding)
        self.memory = compute_sine_embedding(model.memory_encoder.position_encoding)
        self.decoder = model.shared_image_embedding((grid + 0.5) / grid_size).permute(2, 0, 1)[None].to(dtype)
        angles = (grid[..., None] * model.memory_attention.rotary_emb.inv_freq).reshape(grid_size**2, -1)
        self._rotations = torch.polar(torch.ones_like(angles), angles)

    def apply_rotary_embedding(self, tokens: Tensor) -> Tensor:
        """Rotate each channel pair of (tokens, channels) by an angle proportional to the token's column or row."""
        pairs = torch.view_as_complex(tokens.float().unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * self._rotations).flatten(-2).to(tokens.dtype)


def flatten_to_tokens(feature_map: Tensor) -> Tensor:
    """Reshape (1, channels, height, width) to (tokens, channels)."""
    return feature_map[0].flatten(1).T.contiguous()
