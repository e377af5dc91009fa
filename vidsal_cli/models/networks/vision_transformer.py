"""ViT-S/14 with four register tokens, as in DINOv2 (Oquab et al., 2023). Tensor names follow timm's weights."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidsal_cli.models.networks.layers import SelfAttention, create_mlp, resize_like

EMBEDDING_CHANNELS, BLOCK_COUNT = 384, 12
OUTPUT_BLOCKS = (2, 5, 8, 11)
FLOW_BLOCK = 6
"""The flow embedding is added before this block."""

_HEAD_CHANNELS, _PATCH_SIZE, _POSITION_GRID_SIZE, _REGISTER_COUNT = 64, 14, 32, 4
_DROP_PATH_RATE = 0.06


class _LayerScale(nn.Module):
    """The per-channel scale of a residual branch, with stochastic depth in training."""

    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(EMBEDDING_CHANNELS))

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.training:
            return tokens * self.gamma
        return tokens * (self.gamma * F.dropout(tokens.new_ones(tokens.shape[0], 1, 1), _DROP_PATH_RATE))


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(EMBEDDING_CHANNELS, 1e-6), nn.LayerNorm(EMBEDDING_CHANNELS, 1e-6)
        self.attn, self.mlp = SelfAttention(EMBEDDING_CHANNELS, _HEAD_CHANNELS), create_mlp(EMBEDDING_CHANNELS, 4)
        self.ls1, self.ls2 = _LayerScale(), _LayerScale()

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.ls1(self.attn(self.norm1(tokens)))
        return tokens + self.ls2(self.mlp(self.norm2(tokens)))


class VisionTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        projection = nn.Conv2d(3, EMBEDDING_CHANNELS, _PATCH_SIZE, _PATCH_SIZE)
        self.patch_embed = nn.Sequential(OrderedDict(proj=projection))
        self.cls_token = nn.Parameter(torch.zeros(1, 1, EMBEDDING_CHANNELS))
        self.reg_token = nn.Parameter(torch.zeros(1, _REGISTER_COUNT, EMBEDDING_CHANNELS))
        self.pos_embed = nn.Parameter(torch.zeros(1, EMBEDDING_CHANNELS, _POSITION_GRID_SIZE, _POSITION_GRID_SIZE))
        self.blocks = nn.ModuleList(_Block() for _ in range(BLOCK_COUNT))
        self.norm = nn.LayerNorm(EMBEDDING_CHANNELS, 1e-6)

    def forward(self, image: Tensor, flow_embedding: Tensor) -> list[Tensor]:
        """Return one (N, 384, h, w) feature map for each of `OUTPUT_BLOCKS`, on the grid of `flow_embedding`."""
        grid = flow_embedding.shape[-2:]
        image = F.interpolate(image, (grid[0] * _PATCH_SIZE, grid[1] * _PATCH_SIZE), mode="bilinear")
        patches = self.patch_embed(image) + resize_like(self.pos_embed, flow_embedding)
        prefix = torch.cat([self.cls_token, self.reg_token], 1).expand(image.shape[0], -1, -1)
        tokens, features = torch.cat([prefix, patches.flatten(2).transpose(1, 2)], 1), []
        for index, block in enumerate(self.blocks):
            if index == FLOW_BLOCK:
                tokens = tokens + F.pad(flow_embedding.flatten(2).transpose(1, 2), (0, 0, prefix.shape[1], 0))
            tokens = block(tokens)
            if index in OUTPUT_BLOCKS:
                features.append(self.norm(tokens[:, prefix.shape[1] :]).unflatten(1, grid).permute(0, 3, 1, 2))
        return features


def resample_position_embedding(embedding: Tensor) -> Tensor:
    """Convert the published (1, 37 * 37, 384) embedding to the layout and grid of `VisionTransformer.pos_embed`."""
    grid = embedding.float().transpose(1, 2).unflatten(2, (37, 37))
    return F.interpolate(grid, _POSITION_GRID_SIZE, mode="bicubic", antialias=True)
