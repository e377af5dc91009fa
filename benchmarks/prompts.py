"""Score prompted segmentation: python -m benchmarks.prompts FRAMES MASKS SPLIT

The prompt is on each sequence's first frame: `mask` gives its ground truth (the semi-supervised protocol), `click`
the pixel of that mask that is furthest from its boundary, and `box` its bounding box. As in DAVIS, the first and
last frames are not scored, and J and boundary F are averaged over each sequence, then over sequences.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import islice, product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch

from vidsal_cli.core.arrays import Array, Mask
from vidsal_cli.evaluation.metrics import compute_boundary_f
from vidsal_cli.media.directories import find_sequence_directories, list_masks_by_stem, parse_sequence_names
from vidsal_cli.media.masks import read_mask
from vidsal_cli.media.sources import open_reader
from vidsal_cli.ops.boxes import get_bounding_box
from vidsal_cli.ops.masks import compute_mask_iou
from vidsal_cli.pipeline.config import PROMPT_MODEL, ModelConfig, StreamConfig
from vidsal_cli.pipeline.prompted import PromptPipeline
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.structures.prompt import Prompt


@cache
def load_pipeline(device: str, sam: Path | None, input_size: int) -> PromptPipeline:
    config = ModelConfig(PROMPT_MODEL, device=device, sam=sam)
    return PromptPipeline(config, PropagationConfig(input_size=input_size))


def create_prompt(kind: str, mask: Mask, directory: Path) -> Prompt:
    if kind == "box":
        return Prompt(box=get_bounding_box(mask))
    if kind == "click":
        distances = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        return Prompt(points=(tuple(cv2.minMaxLoc(distances)[3]),))
    cv2.imwrite(str(path := directory / "mask.png"), mask * np.uint8(255))
    return Prompt(mask=path)


def score_sequence(options: argparse.Namespace, task: tuple[str, Path]) -> Array:
    """Return the mean J and boundary F."""
    kind, sequence = task
    pipeline, reader = load_pipeline(options.device, options.sam, options.input_size), open_reader(sequence)
    mask_paths = list_masks_by_stem(options.masks / sequence.name)
    frames = islice(reader.frames(), min(len(reader.files) - 1, options.max_frames or len(reader.files)))
    scores = []
    with TemporaryDirectory() as directory:
        prompt = create_prompt(kind, read_mask(mask_paths[reader.files[0].stem]), Path(directory))
        for result in islice(pipeline.stream(frames, StreamConfig(prompt=prompt)), 1, None):
            actual, expected = result.saliency_map > 127, read_mask(mask_paths[result.frame.name])
            scores.append((compute_mask_iou(actual, expected, empty_value=1), compute_boundary_f(actual, expected)))
    return np.mean(scores, 0)


def limit_threads() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


def print_scores(kind: str, name: str, scores: Array) -> None:
    print(f"{kind:6} {name:20} J {scores[0]:.3f}  F {scores[1]:.3f}  J&F {scores.mean():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("masks", type=Path)
    parser.add_argument("split", help="a split file, or comma-separated sequence names")
    parser.add_argument("--prompts", nargs="+", choices=("mask", "click", "box"), default=["mask", "click"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--sam", type=Path, help="a directory with SAM 2.1")
    parser.add_argument("--workers", type=int, default=1, help="processes, each with its own copy of SAM")
    parser.add_argument("--input-size", type=int, default=PropagationConfig.input_size, help="a multiple of 32")
    parser.add_argument("--max-frames", type=int, help="of each sequence, the prompted frame included")
    options = parser.parse_args()
    sequences = find_sequence_directories(options.frames, parse_sequence_names([options.split]))
    initializer = limit_threads if options.workers > 1 else None
    with ProcessPoolExecutor(options.workers, get_context("spawn"), initializer) as executor:
        results = executor.map(partial(score_sequence, options), product(options.prompts, sequences))
        for kind in options.prompts:
            scores = []
            for sequence in sequences:
                scores.append(next(results))
                print_scores(kind, sequence.name, scores[-1])
            print_scores(kind, "mean", np.mean(scores, 0))


if __name__ == "__main__":
    main()
