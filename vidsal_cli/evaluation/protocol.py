"""The DAVSOD protocol: exclude each sequence's first and last frame, average within sequences, then across them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from vidsal_cli.core.arrays import Array
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.progress import ProgressFactory, no_progress
from vidsal_cli.core.streams import batched, flatten_batches, get_worker_count, parallel_map
from vidsal_cli.evaluation.metrics import Scores, score_frame
from vidsal_cli.media.directories import find_sequence_directories, list_images_by_stem, list_masks_by_stem
from vidsal_cli.media.masks import read_gray_image, read_mask

METRIC_NAMES = ("S", "maxF", "MAE", "maxE", "J", "boundaryF", "flicker")
_FRAMES_PER_TASK = 8

_Pair = tuple[Path, list[Path]]
"""The path of a map, and the paths of its frame's masks."""


@dataclass(frozen=True)
class Summary:
    frame_count: int
    means: Scores
    flicker: float
    """The mean absolute change of J between consecutive scored frames."""

    def get_metrics(self) -> dict[str, float]:
        """Return the value of each of `METRIC_NAMES`, rounded to four decimals."""
        means = self.means
        max_f, max_e = means.f_measure.max(), means.e_measure.max()
        values = (
            means.s_measure,
            max_f,
            means.mean_absolute_error,
            max_e,
            means.iou,
            means.boundary_f,
            self.flicker,
        )
        return {name: round(float(value), 4) for name, value in zip(METRIC_NAMES, values, strict=True)}


@dataclass(frozen=True)
class Evaluation:
    name: str
    sequences: dict[str, Summary]

    @property
    def overall(self) -> Summary:
        summaries = self.sequences.values()
        flicker = float(np.mean([summary.flicker for summary in summaries]))
        return Summary(
            sum(summary.frame_count for summary in summaries),
            _average_scores([summary.means for summary in summaries]),
            flicker,
        )


def evaluate_maps(
    map_directories: Sequence[Path], masks: Path, frame_stride: int = 1, progress: ProgressFactory = no_progress
) -> list[Evaluation]:
    """Score each of `map_directories` against `masks`. Missing files are reported before any is scored."""
    pairings = [_list_pairs_by_sequence(directory, masks, frame_stride) for directory in map_directories]
    pairs = [pair for pairs_by_sequence in pairings for sequence in pairs_by_sequence.values() for pair in sequence]
    with progress("scoring", len(pairs)) as advance:

        def score_batch(batch: list[_Pair]) -> list[Scores]:
            advance(len(batch))
            return [_score_pair(*pair) for pair in batch]

        scores = flatten_batches(parallel_map(score_batch, batched(pairs, _FRAMES_PER_TASK), get_worker_count()))
        return [
            Evaluation(
                name,
                {
                    sequence: summarize_scores(list(islice(scores, len(sequence_pairs))))
                    for sequence, sequence_pairs in pairs_by_sequence.items()
                },
            )
            for name, pairs_by_sequence in zip(_get_distinct_names(map_directories), pairings, strict=True)
        ]


def summarize_scores(scores: list[Scores]) -> Summary:
    changes: Array = np.abs(np.diff([frame.iou for frame in scores]))
    return Summary(len(scores), _average_scores(scores), float(changes.mean()) if len(changes) else 0.0)


def _average_scores(scores: list[Scores]) -> Scores:
    return Scores(*(np.mean(column, 0) for column in zip(*scores, strict=True)))


def _get_distinct_names(map_directories: Sequence[Path]) -> list[str]:
    names = [
        directory.resolve().name if directory.name in ("", "..") else directory.name for directory in map_directories
    ]
    return names if len(set(names)) == len(names) else [str(directory) for directory in map_directories]


def _list_pairs_by_sequence(maps: Path, masks: Path, frame_stride: int) -> dict[str, list[_Pair]]:
    pairs_by_sequence = {}
    for directory in find_sequence_directories(maps):
        mask_directory = masks / directory.relative_to(maps)
        if not mask_directory.is_dir():
            raise VidsalError(f"{mask_directory}: no such directory, so {directory} has no masks")
        mask_paths, map_paths = list_masks_by_stem(mask_directory), list_images_by_stem(directory)
        stems = list(mask_paths)
        if mask_directory.name == "worm" and stems[:1] == ["0000000000"]:
            del stems[0]  # SegTrack v2 has no frame for this mask
        if len(stems) < 3:
            raise VidsalError(
                f"{mask_directory} has {len(stems)} masks: 3 are needed, as the first and last are not scored"
            )
        if missing := [stem for stem in stems[1:-1:frame_stride] if stem not in map_paths]:
            raise VidsalError(f"{directory / missing[0]}.png is missing: it is the map for {mask_paths[missing[0]][0]}")
        pairs_by_sequence[directory.name] = [(map_paths[stem], mask_paths[stem]) for stem in stems[1:-1:frame_stride]]
    return pairs_by_sequence


def _score_pair(map_path: Path, mask_paths: list[Path]) -> Scores:
    prediction, ground_truth = read_gray_image(map_path), read_mask(mask_paths)
    if prediction.shape != ground_truth.shape:
        sizes = [f"{image.shape[1]}×{image.shape[0]}" for image in (prediction, ground_truth)]
        raise VidsalError(f"{map_path} is {sizes[0]}, but its mask {mask_paths[0]} is {sizes[1]}")
    return score_frame(prediction, ground_truth)
