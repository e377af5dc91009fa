"""Score a model on still images, each segmented alone: python benchmarks/stills.py IMAGES MASKS"""

import argparse
from pathlib import Path

from vidsal_cli import detect, load_model
from vidsal_cli.evaluation.metrics import score_frame
from vidsal_cli.evaluation.protocol import summarize_scores
from vidsal_cli.media.directories import list_images_by_stem, list_masks_by_stem
from vidsal_cli.media.masks import read_mask
from vidsal_cli.ops.image import get_size, resize, to_uint8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("masks", type=Path, help="one for each image, with the same stem and any size")
    parser.add_argument("--model")
    parser.add_argument("--weights", type=Path, action="append", default=[])
    options = parser.parse_args()
    model, mask_paths = load_model(options.model, weights=options.weights), list_masks_by_stem(options.masks)
    scores = []
    for stem, path in list_images_by_stem(options.images).items():
        (detection,), mask = detect(path, model), read_mask(mask_paths[stem])
        scores.append(score_frame(resize(to_uint8(detection.saliency), get_size(mask)), mask))
    metrics = summarize_scores(scores).get_metrics()
    print(f"{len(scores)} images:", ", ".join(f"{name} {metrics[name]:.4f}" for name in ("S", "J", "boundaryF")))


if __name__ == "__main__":
    main()
