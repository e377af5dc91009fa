"""Score a model on the tuning sets with each stage disabled, and with each constant changed.

Usage: python -m benchmarks.stage_sweep SEGTRACK EVERYDAY CACHE

EVERYDAY is the output of label_everyday.py. The output is a table of docs/results.md.
"""

import argparse
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from benchmarks.model_cache import CachedPropagator, cache_logits
from vidsal_cli.evaluation.metrics import score_frame
from vidsal_cli.evaluation.protocol import summarize_scores
from vidsal_cli.media.directories import find_sequence_directories, list_masks_by_stem
from vidsal_cli.media.masks import read_mask
from vidsal_cli.media.sources import open_reader
from vidsal_cli.pipeline.config import ModelConfig
from vidsal_cli.pipeline.runner import Pipeline
from vidsal_cli.stages.upsampling import upsample_bilinear
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.time_range import DEFAULT_FRAME_RATE

BOUNDARY_TOLERANCE = 0.003
"""Of the diagonal. A wrong pixel this near the reference's boundary is not a gross error."""

type Variant = Callable[[Pipeline], Any]
"""Modifies a shallow copy of a pipeline."""


class Sequence(NamedTuple):
    name: str
    frames: list[Frame]
    masks: dict[int, np.ndarray]


def configure_stage(name: str, **changes: Any) -> Variant:
    def modify_pipeline(pipeline: Pipeline) -> None:
        stage = pipeline.logits_stages[name] = copy(pipeline.logits_stages[name])
        stage.config = replace(stage.config, **changes)

    return modify_pipeline


def configure_keyframes(**changes: Any) -> Variant:
    def modify_pipeline(pipeline: Pipeline) -> None:
        pipeline.preset = replace(pipeline.preset, keyframes=replace(pipeline.preset.keyframes, **changes))

    return modify_pipeline


def configure_input_size(size: int) -> Variant:
    def modify_pipeline(pipeline: Pipeline) -> None:
        pipeline.segmenter = copy(pipeline.segmenter)
        pipeline.segmenter.input_spec = replace(pipeline.segmenter.input_spec, size=size)

    return modify_pipeline


VARIANTS: dict[str, Variant] = {
    "default": lambda pipeline: None,
    "no ROI refinement": lambda pipeline: pipeline.logits_stages.pop("closer"),
    "no temporal filter": configure_stage("stabilise", radius_seconds=0),
    "no matting": lambda pipeline: setattr(pipeline, "upsampler", upsample_bilinear),
    **{f"gain={value}": configure_stage("stabilise", gain=value) for value in (1, 1.8)},
    **{f"stride={value}": configure_stage("stabilise", stride=value) for value in (1, 2)},
    "radius_seconds=1/4": configure_stage("stabilise", radius_seconds=Fraction(1, 4)),
    **{f"max_area_fraction={value}": configure_stage("closer", max_area_fraction=value) for value in (0.1, 1)},
    **{f"margin={value}": configure_stage("closer", margin=value) for value in (0, 0.1)},
    "min_size_fraction=0": configure_stage("closer", min_size_fraction=0),
    **{f"crop at {size}": configure_stage("closer", input_size=size) for size in (256, 320, 448)},
    **{f"frame at {size}": configure_input_size(size) for size in (256, 288, 320, 384, 448)},
    "no min_mean_change": configure_keyframes(min_mean_change=255),
    "min_rate=6": configure_keyframes(min_rate=6),
    "max_rate=20": configure_keyframes(max_rate=20),
}

PROPAGATION_VARIANTS: dict[str, Variant] = {
    "default": VARIANTS["default"],
    "no propagation": lambda pipeline: pipeline.logits_stages.pop("consensus"),
    "first pass only": lambda pipeline: [pipeline.logits_stages.pop(name) for name in ("closer", "stabilise")],
    "max_track_count=1": configure_stage("consensus", max_track_count=1),
    "candidate_count=1": configure_stage("consensus", candidate_count=1),
    "max_conditioning_correction=0": configure_stage("consensus", max_conditioning_correction=0),
    "input_size=672": configure_stage("consensus", input_size=672),
    **{f"min_mean_change={value}": configure_keyframes(min_mean_change=value) for value in (3, 6)},
}
"""Of `best`."""


def read_sequences(frames_root: Path, masks_root: Path, max_frame_count: int | None) -> Iterator[Sequence]:
    excerpts = json.loads(Path(__file__).with_name("everyday_prompts.json").read_text())
    for directory in find_sequence_directories(frames_root):
        excerpt, mask_paths = excerpts.get(directory.name), list_masks_by_stem(masks_root / directory.name)
        frame_rate = Fraction(str(excerpt["frame_rate"])) if excerpt else DEFAULT_FRAME_RATE
        frames = list(islice(open_reader(directory, frame_rate=frame_rate).frames(), max_frame_count))
        scored = [frame for frame in (frames if excerpt else frames[1:-1]) if frame.name in mask_paths]
        yield Sequence(directory.name, frames, {frame.index: read_mask(mask_paths[frame.name]) for frame in scored})


def compute_gross_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the wrong area beyond `BOUNDARY_TOLERANCE`, as a percentage of the area of `expected`, up to 100."""
    inside, outside = (cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5) for mask in (expected, ~expected))
    is_far = np.where(expected, inside, outside) > BOUNDARY_TOLERANCE * np.hypot(*expected.shape)
    return min(100 * np.count_nonzero(is_far & (actual != expected)) / np.count_nonzero(expected), 100)


def score_sequence(pipeline: Pipeline, sequence: Sequence) -> dict[str, float]:
    maps = [result.saliency_map for result in pipeline.stream(sequence.frames)]
    if not any(mask.any() for mask in sequence.masks.values()):
        return {"false_area": 100 * np.mean(np.array(maps) > 127)}
    summary = summarize_scores([score_frame(maps[index], mask) for index, mask in sequence.masks.items()])
    errors = [compute_gross_error(maps[index] > 127, mask) for index, mask in sequence.masks.items() if mask.any()]
    return summary.get_metrics() | {"mean_error": np.mean(errors), "worst_error": max(errors)}


def format_means(scores: dict[str, dict[str, float]], names: tuple[str, ...], digit_count: int) -> list[str]:
    means = (np.mean([row[name] for row in scores.values() if name in row]) for name in names)
    return [f"{mean:.{digit_count}f}" for mean in means]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("segtrack", type=Path)
    parser.add_argument("everyday", type=Path)
    parser.add_argument("cache", type=Path, help="a directory for the networks' outputs")
    parser.add_argument("--model", choices=("fast", "large", "best"), default="fast")
    parser.add_argument("--weights", type=Path, action="append", default=[])
    parser.add_argument("--frames", type=int, help="read only this many frames of each sequence")
    parser.add_argument(
        "--only", default="", metavar="REGEX", help=f"selects from: {', '.join(VARIANTS | PROPAGATION_VARIANTS)}"
    )
    parser.add_argument("--details", type=Path, help="a JSON Lines file to append each sequence's scores to")
    options = parser.parse_args()
    tuning_sets = [
        list(read_sequences(options.segtrack / "JPEGImages", options.segtrack / "GroundTruth", options.frames)),
        list(read_sequences(options.everyday / "frames", options.everyday / "masks", options.frames)),
    ]
    frame_count = sum(len(sequence.frames) for sequences in tuning_sets for sequence in sequences)
    default = Pipeline(ModelConfig(options.model, tuple(options.weights), device="cpu"))
    digest = hashlib.sha256(default.weight_files[0].read_bytes()).hexdigest()
    pixel_counts: list[int] = []
    cache_logits(default.segmenter, options.cache / digest, pixel_counts)
    if stage := default.logits_stages.get("consensus"):
        stage.propagator = CachedPropagator(stage.propagator, options.cache / "sam", pixel_counts)
    print(
        "| Variant | SegTrack S | Boundary F | Flicker | Everyday S | Gross error | Worst frame | False area "
        f"| Network megapixels per frame |\n{'|---' * 9}|"
    )
    variants = PROPAGATION_VARIANTS if stage else VARIANTS
    for name in filter(re.compile(options.only).search, variants):
        pipeline = copy(default)
        pipeline.logits_stages = default.logits_stages.copy()
        variants[name](pipeline)
        pixel_counts.clear()
        segtrack, everyday = ({each.name: score_sequence(pipeline, each) for each in items} for items in tuning_sets)
        cells = [
            *format_means(segtrack, ("S", "boundaryF", "flicker"), 4),
            *format_means(everyday, ("S",), 4),
            *format_means(everyday, ("mean_error", "worst_error", "false_area"), 1),
            f"{sum(pixel_counts) / frame_count / 1e6:.3f}",
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        if options.details:
            with options.details.open("a") as file:
                print(json.dumps({"variant": name, "sequences": segtrack | everyday}), file=file)


if __name__ == "__main__":
    main()
