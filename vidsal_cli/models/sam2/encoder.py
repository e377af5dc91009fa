"""SAM's image encoder, Hiera, evaluated in an order that keeps activations in the CPU cache."""

from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vidsal_cli.models.sam2.attention import compute_attention

_CPU_TILE_ROWS = 16
"""In tokens. The attention windows of the first two stages divide this, so those stages can run tile by tile."""


def compute_feature_maps(model: Any, image: Tensor, position_embedding: Tensor) -> list[Tensor]:
    """Return (1, channels, height, width) features at strides 4, 8 and 16 of a normalized (1, 3, size, size) image."""
    backbone, decoder = model.vision_encoder.backbone, model.mask_decoder
    ends = [end + 1 for end in backbone.stage_ends]
    stages = [backbone.blocks[start:end] for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    lateral_32, lateral_16, lateral_8, lateral_4 = model.vision_encoder.neck.convs

    def encode_tile(tile: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        stride_4 = reduce(_apply_block, stages[0], tile)
        stride_8 = reduce(_apply_block, stages[1], stride_4)
        return (
            _apply_pointwise_convs(stride_4, lateral_4, decoder.conv_s0),
            _apply_pointwise_convs(stride_8, lateral_8, decoder.conv_s1),
            _apply_block(stride_8, stages[2][0]),
        )

    tokens = (backbone.patch_embed(image) + position_embedding)[0]
    # On a GPU, tiling would only multiply the kernel launches.
    tiles = tokens.split(_CPU_TILE_ROWS if tokens.is_cpu else len(tokens))
    stride_4, stride_8, stride_16 = map(torch.cat, zip(*map(encode_tile, tiles), strict=True))
    stride_16 = reduce(_apply_block, stages[2][1:], stride_16)
    stride_32 = _apply_pointwise_convs(reduce(_apply_block, stages[3], stride_16), lateral_32)
    upsampled = stride_32.repeat_interleave(2, 0).repeat_interleave(2, 1)
    stride_16 = _apply_pointwise_convs(stride_16, lateral_16) + upsampled
    return [features[None].permute(0, 3, 1, 2) for features in (stride_4, stride_8, stride_16)]


def _apply_pointwise_convs(tokens: Tensor, *layers: Any) -> Tensor:
    return reduce(lambda tokens, layer: F.linear(tokens, layer.weight.flatten(1), layer.bias), layers, tokens)


def _apply_block(tokens: Tensor, block: Any) -> Tensor:
    """`tokens` is (rows, columns, channels). The first block of a stage halves the resolution and doubles channels."""
    normalized, attention = block.layer_norm1(tokens), block.attn
    window_size = block.window_size or len(tokens)
    padded = F.pad(normalized, (0, 0, 0, -tokens.shape[1] % window_size, 0, -len(tokens) % window_size))
    windows = padded.unflatten(1, (-1, window_size)).unflatten(0, (-1, window_size)).transpose(1, 2)
    query, key, value = attention.qkv(windows.flatten(0, 1)).chunk(3, -1)
    if block.query_stride:
        tokens, query = _apply_max_pool(block.proj(normalized)), _apply_max_pool(query)
    heads = (each.flatten(1, 2).unflatten(2, (attention.num_attention_heads, -1)) for each in (query, key, value))
    attended = compute_attention(*(each.transpose(1, 2) for each in heads)).transpose(1, 2)
    merged = attended.reshape(*windows.shape[:2], *query.shape[1:]).transpose(1, 2).flatten(2, 3).flatten(0, 1)
    tokens = tokens + attention.proj(merged[: len(tokens), : tokens.shape[1]].contiguous())
    return tokens + block.mlp(block.layer_norm2(tokens))


def _apply_max_pool(tokens: Tensor) -> Tensor:
    """2×2 max pooling of (..., rows, columns, channels)."""
    rows = torch.maximum(tokens[..., ::2, :, :], tokens[..., 1::2, :, :])
    return torch.maximum(rows[..., ::2, :], rows[..., 1::2, :])
