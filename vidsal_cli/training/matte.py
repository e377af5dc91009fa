"""Train `matte`. The loss is evaluated at sampled full-resolution pixels, so a step costs no full-resolution work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vidsal_cli.core.arrays import Logits, RgbImage
from vidsal_cli.core.errors import UsageError, VidsalError
from vidsal_cli.core.ownership import DEFAULT_POLICY, OverwritePolicy, validate_output_file
from vidsal_cli.core.progress import ProgressFactory, no_progress
from vidsal_cli.models.networks.matte import Matte
from vidsal_cli.models.weights import Weights, get_bundled_path, load_weights, save_weights
from vidsal_cli.ops.image import resize
from vidsal_cli.structures.pixels import LUMA_WEIGHTS
from vidsal_cli.training.datasets import Example
from vidsal_cli.training.flow_cache import ZERO_FLOW
from vidsal_cli.training.matte_samples import (
    LogitsPredictor,
    MattePatch,
    create_patches,
    list_portraits_and_objects,
)

DEFAULT_STEPS = 6000
_STEPS_PER_IMAGE = 5
_BATCH_SIZE = 16
_LEARNING_RATE = 6e-3
_VALIDATION_DIVISOR = 17
"""The last 100 of the 1,700 portraits are held out."""


def train_matte(
    data: Sequence[Path],
    output: Path,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    policy: OverwritePolicy = DEFAULT_POLICY,
    progress: ProgressFactory = no_progress,
) -> dict[str, Any]:
    """Train on the CPU from the CUHK portraits and DUTS-TR in `data`, write `output`, and return the run's record."""
    validate_output_file(output, policy)
    portraits, objects = list_portraits_and_objects(data)
    if len(portraits) < 2 or not objects:
        raise UsageError(
            f"matte needs portrait mattes and DUTS-TR in `data`, which has {len(portraits)} and {len(objects)} images"
        )
    portraits, validation_portraits = split_portraits(portraits)
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    predictors = [_load_predictor("fast", (256, 320)), _load_predictor("large", (224, 256))]
    patches = create_training_patches(rng, portraits, objects, predictors, steps // _STEPS_PER_IMAGE + 1, progress)
    network = Matte()
    fit_network(network, patches, steps, progress)
    validation = _stack_patches(
        [patch for portrait in validation_portraits for patch in create_patches(rng, portrait, None, None)]
    )
    record = {
        "recipe": "matte",
        "steps_done": steps,
        "seed": seed,
        "patch_count": len(patches[0]),
        "last": measure_boundary_errors(network, validation),
    }
    save_weights(Weights("matte", network.to_arrays(), record), output, policy=policy)
    return record


def split_portraits(portraits: list[Example]) -> tuple[list[Example], list[Example]]:
    """Return the training and the validation portraits."""
    validation_count = max(len(portraits) // _VALIDATION_DIVISOR, 1)
    return portraits[:-validation_count], portraits[-validation_count:]


def create_training_patches(
    rng: np.random.Generator,
    portraits: list[Example],
    objects: list[Example],
    predictors: Sequence[LogitsPredictor],
    image_count: int,
    progress: ProgressFactory = no_progress,
) -> list[Tensor]:
    """Return the stacked fields of `MattePatch`. `predictors` are `fast` and `large`, which costs ten times more."""
    patches: list[MattePatch] = []
    with progress("preparing", image_count) as advance:
        for _ in range(image_count):
            subjects = portraits if rng.random() < 0.55 else objects
            background = objects[rng.integers(len(objects))] if rng.random() < 0.4 else None
            predict = [None, *predictors][rng.choice(3, p=(0.45, 0.48, 0.07))]
            patches += create_patches(rng, subjects[rng.integers(len(subjects))], background, predict)
            advance(1)
    return _stack_patches(patches)


def fit_network(network: Matte, patches: list[Tensor], steps: int, progress: ProgressFactory = no_progress) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, max(steps, 1), pct_start=0.07)
    with progress("training", steps) as advance:
        for _ in range(steps):
            indices = torch.randint(len(patches[0]), (_BATCH_SIZE,))
            *inputs, alphas = _augment_batch(*(field[indices] for field in patches))
            predictions = _predict_point_alphas(network, *inputs)
            optimizer.zero_grad()
            _compute_loss(predictions, inputs[-1].sigmoid(), alphas).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
            optimizer.step()
            scheduler.step()
            advance(1)


@torch.no_grad()
def measure_boundary_errors(network: Matte, patches: list[Tensor]) -> dict[str, float]:
    """Return the mean absolute error of alpha, in 0..1, near the boundary, with and without `network`."""
    *inputs, alphas = patches
    predictions = {
        "boundary_MAE": _predict_point_alphas(network, *inputs),
        "bilinear_boundary_MAE": inputs[-1].sigmoid(),
    }
    return {name: round(F.l1_loss(prediction, alphas).item(), 5) for name, prediction in predictions.items()}


def _compute_loss(predictions: Tensor, bilinear_predictions: Tensor, alphas: Tensor) -> Tensor:
    errors = (predictions - alphas).abs()
    # A regression from bilinear upsampling costs extra, which keeps halos and holes out of correct regions.
    regressions = (errors - (bilinear_predictions - alphas).abs()).relu()
    return (errors + errors.square() + 1.5 * regressions).mean()


def _predict_point_alphas(
    network: Matte, images: Tensor, logits: Tensor, points: Tensor, point_colors: Tensor, point_logits: Tensor
) -> Tensor:
    coefficients = network(F.avg_pool2d(images.permute(0, 3, 1, 2) / 255, 2), logits[:, None])
    sampled = F.grid_sample(coefficients, points[:, None], padding_mode="border", align_corners=False)[:, :, 0]
    colors, guide_colors = (point_colors / 255 - 0.5).unbind(2)
    luma_detail = (colors - guide_colors) @ torch.tensor(LUMA_WEIGHTS)
    terms = torch.stack([*guide_colors.unbind(2), torch.ones_like(point_logits), point_logits, luma_detail], 1)
    return (point_logits + (sampled * terms).sum(1)).sigmoid()


def _augment_batch(
    images: Tensor, logits: Tensor, points: Tensor, point_colors: Tensor, point_logits: Tensor, alphas: Tensor
) -> list[Tensor]:
    """Apply a symmetry of the square, a contrast change and, to a third of the batches, a channel permutation."""
    if torch.rand(()) < 0.5:
        images, logits, points = images.transpose(1, 2), logits.mT, points.flip(2)
    for axis, signs in ((1, (1, -1)), (2, (-1, 1))):
        if torch.rand(()) < 0.5:
            images, logits, points = images.flip(axis), logits.flip(axis), points * torch.tensor(signs)
    channels = torch.randperm(3) if torch.rand(()) < 1 / 3 else torch.arange(3)
    gains = 1 - 0.6 * torch.rand(len(images), 1, 1, 1) ** 2
    images, point_colors = images[..., channels] * gains, point_colors[..., channels] * gains
    return [images, logits, points, point_colors, point_logits, alphas]


def _stack_patches(patches: Sequence[MattePatch]) -> list[Tensor]:
    if not patches:
        raise VidsalError("the masks have no boundary between foreground and background to train on")
    return [torch.from_numpy(np.stack(field)) for field in zip(*patches, strict=True)]


def _load_predictor(name: str, input_sizes: Sequence[int]) -> LogitsPredictor:
    network = load_weights(get_bundled_path(name)).build_network()
    zero_flow = torch.tensor(ZERO_FLOW)[None].permute(0, 3, 1, 2)

    @torch.inference_mode()
    def predict_logits(image: RgbImage, rng: np.random.Generator) -> Logits:
        size = int(rng.choice(input_sizes))
        frame = torch.from_numpy(resize(image, (size, size)))[None].permute(0, 3, 1, 2) / 255
        return network(frame, zero_flow).logits[0, 0].numpy()

    return predict_logits
