"""SAM 2.1 (Ravi et al., 2024) as a `MaskPropagator`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Concatenate

import torch
import torch.nn.functional as F
from torch import Tensor

from vidsal_cli.core.accelerators import use_device
from vidsal_cli.core.arrays import BACKGROUND_LOGIT, Array, Logits, Mask, RgbImage
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.models.mask_propagator import MaskPrediction
from vidsal_cli.models.networks.inputs import normalize_image
from vidsal_cli.models.precision import select_dtype
from vidsal_cli.models.sam2.encoder import compute_feature_maps
from vidsal_cli.models.sam2.loading import load_sam2_model
from vidsal_cli.models.sam2.memory import AttendedMemory, Sam2Memory, apply_memory_attention
from vidsal_cli.models.sam2.position_embeddings import PositionEmbeddings, flatten_to_tokens

_MEMORY_POOL_SIZE = 2
"""Applies to every memory except the first conditioning frame and the most recent frame."""


@dataclass(frozen=True)
class Sam2Embedding:
    input_size: int
    high_resolution_features: list[Tensor]
    """(1, channels, height, width) at strides 4 and 8."""
    features: Tensor
    """(1, 256, height, width) at stride 16."""
    positions: PositionEmbeddings


def _run_on_device[**Arguments, Output](
    method: Callable[Concatenate[Sam2Propagator, Arguments], Output],
) -> Callable[Concatenate[Sam2Propagator, Arguments], Output]:
    """Run `method` without autograd, inside `use_device`."""

    @wraps(method)
    def run_method(self: Sam2Propagator, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        with use_device(self._device), torch.inference_mode():
            return method(self, *args, **kwargs)

    return run_method


class Sam2Propagator:
    """See `MaskPropagator` for the methods' contracts. Predicted logits have a quarter of the input's size."""

    def __init__(self, directory: Path, device: str) -> None:
        # The dtype for training has float32's exponent range, so no activation can overflow as in float16.
        self._device, self._dtype = device, select_dtype(device, training=True)
        self.precision = str(self._dtype).removeprefix("torch.")
        self._model = load_sam2_model(directory)
        self._positions: dict[int, PositionEmbeddings] = {}
        self._upload_model()

    @_run_on_device
    def _upload_model(self) -> None:
        model, device = self._model.to(self._device), self._device
        # Position embeddings and prompts are computed in float32, so the modules that hold them are not converted.
        backbone, attention = model.vision_encoder.backbone, model.memory_attention
        for module in (
            *(backbone.patch_embed, backbone.blocks, model.vision_encoder.neck),
            *(model.memory_encoder, attention.layers, attention.layer_norm, model.mask_decoder),
        ):
            module.to(self._dtype)
        padding_point = torch.zeros(1, 1, 1, 2, device=device), torch.full((1, 1, 1), -1, device=device)
        self._empty_sparse_prompt = model.prompt_encoder(*padding_point, None, None)[0]
        self._empty_dense_prompt = model.prompt_encoder.no_mask_embed.weight.view(1, -1, 1, 1)

    @_run_on_device
    def encode_image(self, image: RgbImage) -> Sam2Embedding:
        input_size = len(image)
        if input_size not in self._positions:
            self._positions[input_size] = PositionEmbeddings(self._model, input_size, self._dtype)
        positions = self._positions[input_size]
        normalized = normalize_image(self._upload_array(image)[None].permute(0, 3, 1, 2) / 255)
        *high_resolution_features, features = compute_feature_maps(self._model, normalized, positions.patches)
        return Sam2Embedding(input_size, high_resolution_features, features, positions)

    @_run_on_device
    def predict_from_prompt(
        self, embedding: Sam2Embedding, points: Array, labels: Array, box: Array | None, multimask: bool
    ) -> list[MaskPrediction]:
        model = self._model
        sparse_prompt = model.prompt_encoder(
            self._upload_coordinates(points)[None, None] if len(points) else None,
            self._upload_array(labels).long()[None, None],
            None if box is None else self._upload_coordinates(box)[None, None],
            None,
        )[0]
        features = embedding.features + model.no_memory_embedding.view(1, -1, 1, 1).to(self._dtype)
        masks, ious, tokens, _ = self._decode_masks(
            embedding, features, sparse_prompt, self._empty_dense_prompt, multimask
        )
        return [self._download_prediction(*outputs) for outputs in zip(masks, ious, tokens, strict=True)]

    @_run_on_device
    def predict_from_mask(self, embedding: Sam2Embedding, mask: Mask) -> MaskPrediction:
        model, device_mask = self._model, self._upload_array(mask)
        dense_prompt = model.prompt_encoder.mask_embed(model.mask_downsample(device_mask.float()[None, None]))
        _, ious, tokens, object_logit = self._decode_masks(
            embedding, embedding.features, self._empty_sparse_prompt, dense_prompt
        )
        logits = torch.where(device_mask, -BACKGROUND_LOGIT, BACKGROUND_LOGIT)
        prediction = self._download_prediction(logits, ious.new_ones(()), tokens[ious.argmax()])
        # As in SAM's training, the decoder's visibility decides the pointer even though the mask is given.
        return prediction if object_logit > 0 else replace(prediction, object_pointer=model.no_object_pointer)

    @_run_on_device
    def encode_memory(self, embedding: Sam2Embedding, logits: Logits, object_pointer: Tensor) -> Sam2Memory:
        model, config = self._model, self._model.config
        upsampled = F.interpolate(self._upload_array(logits)[None, None], embedding.input_size, mode="bilinear")
        mask = upsampled.sigmoid() * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc
        tokens = flatten_to_tokens(model.memory_encoder(embedding.features, mask.to(self._dtype))[0])
        if logits.max() > 0:
            return Sam2Memory(tokens, object_pointer)
        return Sam2Memory(tokens + model.occlusion_spatial_embedding_parameter.to(self._dtype), model.no_object_pointer)

    @_run_on_device
    def predict_from_memory(
        self,
        embedding: Sam2Embedding,
        conditioning_memories: Sequence[Sam2Memory],
        recent_memories: Mapping[int, Sam2Memory],
    ) -> MaskPrediction:
        memories = [
            AttendedMemory(memory, 0, _MEMORY_POOL_SIZE if rank else 1)
            for rank, memory in enumerate(conditioning_memories)
        ] + [
            AttendedMemory(memory, age, _MEMORY_POOL_SIZE if age > 1 else 1) for age, memory in recent_memories.items()
        ]
        tokens = flatten_to_tokens(embedding.features)
        features = apply_memory_attention(self._model, tokens, memories, embedding.positions).T
        masks, ious, tokens, object_logit = self._decode_masks(
            embedding, features.view_as(embedding.features), self._empty_sparse_prompt, self._empty_dense_prompt
        )
        index = ious.argmax()
        logits = masks[index].masked_fill(object_logit <= 0, BACKGROUND_LOGIT)
        return self._download_prediction(logits, ious[index], tokens[index])

    def _decode_masks(
        self,
        embedding: Sam2Embedding,
        features: Tensor,
        sparse_prompt: Tensor,
        dense_prompt: Tensor,
        multimask: bool = True,
    ) -> list[Tensor]:
        """Return mask logits, predicted IoUs, mask tokens, and the logit that the object is visible."""
        prompts = sparse_prompt.to(self._dtype), dense_prompt.to(self._dtype)
        outputs = self._model.mask_decoder(
            features, embedding.positions.decoder, *prompts, multimask, embedding.high_resolution_features
        )
        return [output[0, 0] for output in outputs]

    def _download_prediction(self, logits: Tensor, iou: Tensor, token: Tensor) -> MaskPrediction:
        host_logits = logits.float().cpu()
        if not host_logits.isfinite().all():
            raise VidsalError(f"SAM 2.1 produced non-finite logits on {self._device} in {self._dtype}")
        return MaskPrediction(host_logits.numpy(), self._model.object_pointer_proj(token[None].float()), float(iou))

    def _upload_coordinates(self, fractions: Array) -> Tensor:
        return self._upload_array(fractions.astype("float32")) * self._model.image_size

    def _upload_array(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)
