"""Listing the examples of a run, and loading them in batches."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from vidsal_cli.core.errors import UsageError, VidsalError
from vidsal_cli.core.streams import get_core_count
from vidsal_cli.training.config import TrainingConfig
from vidsal_cli.training.datasets import Example, list_directory_examples, list_published_examples, read_contour_label
from vidsal_cli.training.example_pool import ExamplePool, Sample
from vidsal_cli.training.motion_samples import draw_motion_sample
from vidsal_cli.training.recipes import SamplerName
from vidsal_cli.training.samples import draw_contour_sample, draw_paper_sample, draw_still_sample

type Batch = dict[str, Tensor]

SAMPLERS: dict[SamplerName, Callable[[ExamplePool, int, Generator], Sample]] = {
    "motion_samples:moving_sample": draw_motion_sample,
    "samples:paper_sample": draw_paper_sample,
    "samples:still_sample": draw_still_sample,
    "samples:contour_sample": draw_contour_sample,
}

_MAX_WORKERS = 16


def list_examples(config: TrainingConfig) -> tuple[list[Example], list[Example]]:
    """Return the labeled training examples and the validation examples."""
    examples = [example for root in config.dataset_roots for example in list_published_examples(root)]
    examples += [example for roots in config.custom_directories for example in list_directory_examples(*roots)]
    if unknown := set(config.validation_sequences) - {example.sequence for example in examples}:
        raise UsageError(f"the training data has no sequence named {min(unknown)!r} to hold out")
    if any((example.label_reader is read_contour_label) != (config.architecture == "contours") for example in examples):
        raise UsageError("`contours` trains on BSDS500 alone, and no other recipe can use it")
    examples = examples[:: config.frame_stride]
    training = [example for example in examples if example.sequence not in config.validation_sequences]
    if not training and not config.unlabeled_roots:
        raise UsageError("no labeled frame is left to train on")
    return training, [example for example in examples if example.sequence in config.validation_sequences]


@dataclass
class _BatchDataset(Dataset[Batch | Exception]):
    """A batch depends only on the seed, the step and the input size, so a resumed run repeats it."""

    config: TrainingConfig
    pool: ExamplePool

    def __getitem__(self, step_and_size: tuple[int, int]) -> Batch | Exception:
        (step, size), recipe = step_and_size, self.config.recipe
        generators = (np.random.default_rng([self.config.seed, step, index]) for index in range(recipe.batch_size))
        try:
            return default_collate([SAMPLERS[recipe.sampler](self.pool, size, rng) for rng in generators])
        except (VidsalError, OSError) as error:
            return error  # the loader would put the worker's traceback into the message


def _initialize_worker(worker_id: int) -> None:
    cv2.setNumThreads(0)


def load_batches(
    config: TrainingConfig, pool: ExamplePool, steps_and_sizes: Iterable[tuple[int, int]], device: str
) -> Iterable[Batch]:
    """Yield one `prepare_batch` result for each (step, input size)."""
    core_count = get_core_count()
    worker_count = core_count // 4 if device == "cpu" else max(core_count - 2, 1)
    loader = DataLoader(
        _BatchDataset(config, pool),
        batch_size=None,
        sampler=steps_and_sizes,
        num_workers=0 if pool.side_maps else min(worker_count, _MAX_WORKERS),  # each worker would copy the side maps
        pin_memory=device.startswith("cuda"),
        worker_init_fn=_initialize_worker,
    )
    for batch in loader:
        if isinstance(batch, Exception):
            raise batch
        yield prepare_batch(batch, device)


def prepare_batch(collated: Batch, device: str) -> Batch:
    """Return `label` and the network's arguments on `device`, as channels-last (N, C, H, W) float32; images in 0..1."""
    batch = {name: tensor.to(device, non_blocking=True).permute(0, 3, 1, 2) for name, tensor in collated.items()}
    image = batch.pop("image")
    return {"frame": image[:, :3] / 255, "label": image[:, 3:] / 255, **batch}
