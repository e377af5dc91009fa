"""SAM's memory attention, which conditions a frame's features on the memory bank."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers.models.sam2_video.modeling_sam2_video import get_1d_sine_pe

from vidsal_cli.models.sam2.attention import compute_attention
from vidsal_cli.models.sam2.position_embeddings import PositionEmbeddings

_MAX_POINTER_AGE = 15
_CONDITIONING_POINTER_AGE = 8
"""Conditioning frames may precede or follow the current frame, so all get the middle of the range of ages."""
_FEATURE_POSITION_WEIGHT = 0.1


@dataclass(frozen=True)
class Sam2Memory:
    tokens: Tensor
    """(tokens, 64): a frame's features, fused with its mask."""
    object_pointer: Tensor
    """(1, 256)."""


class AttendedMemory(NamedTuple):
    memory: Sam2Memory
    age: int
    """In frames, from 1 to 6, or 0 for a conditioning frame."""
    pool_size: int
    """Keys and values are average-pooled by this factor on both axes, which divides their cost by its square."""


def apply_memory_attention(
    model: Any, features: Tensor, memories: Sequence[AttendedMemory], positions: PositionEmbeddings
) -> Tensor:
    """`features` and the result are (tokens, channels)."""
    pointer_values, pointer_keys = _build_pointer_tokens(model, memories, features.dtype)
    # Age 0 selects the last temporal embedding, which SAM reserves for conditioning frames.
    temporal = model.memory_temporal_positional_encoding.flatten(1).to(features.dtype)
    memory_keys = [(memory.tokens + positions.memory + temporal[age - 1], size) for memory, age, size in memories]
    values = [*((_pool_tokens(memory.tokens, size), size) for memory, _, size in memories), (pointer_values, 1)]
    # An extra channel counts the tokens that were pooled into each, so that pooling preserves their attention weight.
    value = torch.cat([F.pad(tokens, (0, 1), value=1) * size**2 for tokens, size in values])

    rotate = positions.apply_rotary_embedding
    tokens = features + _FEATURE_POSITION_WEIGHT * positions.features
    for layer in model.memory_attention.layers:
        attention, normalized = layer.self_attn, layer.layer_norm1(tokens)
        query, key = rotate(attention.q_proj(normalized)), rotate(attention.k_proj(normalized))
        tokens = tokens + attention.o_proj(compute_attention(query, key, attention.v_proj(normalized)))

        attention = layer.cross_attn_image
        query = rotate(attention.q_proj(layer.layer_norm2(tokens)))
        keys = [_pool_tokens(rotate(attention.k_proj(each)), size) for each, size in memory_keys]
        # Attention weights sum to 1, so v_proj (64 to 256 channels) can follow attention, at a quarter of the cost.
        attended = compute_attention(query, torch.cat([*keys, attention.k_proj(pointer_keys)]), value)
        tokens = tokens + attention.o_proj(attention.v_proj(attended[:, :-1] / attended[:, -1:]))

        tokens = tokens + layer.linear2(layer.linear1(layer.layer_norm3(tokens)).relu_())
    return model.memory_attention.layer_norm(tokens)


def _build_pointer_tokens(model: Any, memories: Sequence[AttendedMemory], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Split the object pointers into tokens of the memory's width: without, then with, the temporal embedding."""
    pointers = torch.stack([each.memory.object_pointer.view(-1, model.mem_dim) for each in memories])
    ages = pointers.new_tensor([each.age or _CONDITIONING_POINTER_AGE for each in memories]) / _MAX_POINTER_AGE
    temporal = model.temporal_positional_encoding_projection_layer(get_1d_sine_pe(ages, model.hidden_dim))
    return pointers.flatten(0, 1).to(dtype), (pointers + temporal[:, None]).flatten(0, 1).to(dtype)


def _pool_tokens(tokens: Tensor, pool_size: int) -> Tensor:
    if pool_size == 1:
        return tokens
    grid_size = math.isqrt(len(tokens)) // pool_size
    return tokens.view(grid_size, pool_size, grid_size, pool_size, -1).mean(1).mean(2).flatten(0, 1)
