"""The fraction of the ground-truth foreground that a 9:16 crop keeps: python benchmarks/reframe.py FRAMES MASKS SPLIT

`kept` is relative to the best window of that size in each frame. `jitter` is the mean absolute
acceleration, in pixels per frame squared. `still` is the fraction of frames in which the window does not move.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from vidsal_cli.media.directories import find_sequence_directories, list_masks_by_stem, parse_sequence_names
from vidsal_cli.media.masks import read_mask
from vidsal_cli.media.sources import open_reader
from vidsal_cli.pipeline.config import ModelConfig
from vidsal_cli.pipeline.runner import Pipeline
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.render.reframe import ReframeRenderer, compute_window_size


def main(frames: Path, masks: Path, split: Path) -> None:
    pipeline, config, scores = Pipeline(ModelConfig()), RenderConfig("reframe"), defaultdict(list)
    for directory in find_sequence_directories(frames, parse_sequence_names([str(split)])):
        mask_paths, rows = list_masks_by_stem(masks / directory.name), defaultdict(list)
        for result, (left, _) in ReframeRenderer(config).compute_offsets(
            pipeline.stream(open_reader(directory).frames())
        ):
            width = compute_window_size(result.frame.pixels.size, config.aspect)[0]
            window_areas = np.convolve(read_mask(mask_paths[result.frame.name]).sum(0), np.ones(width), "valid")
            for name, offset in {
                "reframe": left,
                "center": len(window_areas) // 2,
                "best": window_areas.argmax(),
            }.items():
                rows[name].append((offset, window_areas[round(offset)], window_areas.max()))
        for name, (offsets, kept, best) in ((name, np.transpose(values)) for name, values in rows.items()):
            fraction = (kept[best > 0] / best[best > 0]).mean()
            scores[name].append(
                (fraction, np.abs(np.diff(offsets, 2)).mean(), (np.abs(np.diff(offsets)) < 0.01).mean())
            )
    print("window   kept   jitter  still")
    for name, values in scores.items():
        print("{:8} {:.3f}  {:6.2f}  {:.2f}".format(name, *np.mean(values, 0)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
