"""Scaled dot-product attention, with the fastest implementation for each device."""

import torch
import torch.nn.functional as F
from torch import Tensor

_QUERY_CHUNK_SIZE = 256
"""Small enough for the attention scores to stay in the CPU cache."""


def compute_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each argument is (tokens, channels) or (batch, heads, tokens, channels). `value` may have fewer channels."""
    return (compute_chunked_attention if query.is_cpu else compute_fused_attention)(query, key, value)


def compute_chunked_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """On a CPU, plain matrix products are three times as fast as torch's fused attention."""
    key, value = (key * query.shape[-1] ** -0.5).mT.contiguous(), value.contiguous()
    return torch.cat([(chunk @ key).softmax(-1) @ value for chunk in query.split(_QUERY_CHUNK_SIZE, -2)], -2)


def compute_fused_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """MPS and CUDA's fused kernels need 4-D tensors, and FlashAttention needs equal channel counts."""
    if query.ndim == 2:
        return compute_fused_attention(query[None, None], key[None, None], value[None, None])[0, 0]
    channel_count = value.shape[-1]
    padded_value = F.pad(value, (0, query.shape[-1] - channel_count))
    return F.scaled_dot_product_attention(query, key, padded_value)[..., :channel_count]
