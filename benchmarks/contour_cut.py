"""Score each UCM threshold on BSDS500 test: python benchmarks/contour_cut.py BSDS500/data

A boundary pixel matches within 0.75% of the diagonal of an annotated one. Unlike BSDS500's own benchmark, this does
not match pixels one to one, so its figures serve only to choose the threshold.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from vidsal_cli.evaluation.metrics import compute_matched_fraction
from vidsal_cli.media.images import read_image
from vidsal_cli.models.backends import create_segmenter
from vidsal_cli.models.registry import MODEL_SPECS
from vidsal_cli.models.weights import get_bundled_path, load_weights
from vidsal_cli.ops.image import get_size, resize
from vidsal_cli.ops.regions import segment_by_contours
from vidsal_cli.training.datasets import list_contour_examples

THRESHOLDS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9)
TOLERANCE_PIXELS = 4


def main(root: Path) -> None:
    network, input_size = (
        create_segmenter(load_weights(get_bundled_path("contours")), "cpu"),
        MODEL_SPECS["contours"].input.size,
    )
    scores = []
    for example in list_contour_examples(root, "test"):
        rgb, annotation = read_image(example.frame)[0], example.read_label()
        contours = network.predict_logits(resize(rgb, (input_size, input_size))[None], None)[0].logits
        any_annotator, consensus = ((annotation > 255 * fraction).view(np.uint8) for fraction in (0, 0.3))
        for threshold in THRESHOLDS:
            regions = segment_by_contours(contours, threshold).astype(np.int32)
            regions = cv2.resize(regions, get_size(rgb), interpolation=cv2.INTER_NEAREST_EXACT)
            steps = [np.diff(regions, axis=axis, append=regions.take([-1], axis)) != 0 for axis in (0, 1)]
            boundary = (steps[0] | steps[1]).view(np.uint8)
            scores.append(
                (
                    compute_matched_fraction(boundary, any_annotator, TOLERANCE_PIXELS),
                    compute_matched_fraction(consensus, boundary, TOLERANCE_PIXELS),
                )
            )
    print("threshold  precision  recall  F")
    for threshold, (precision, recall) in zip(
        THRESHOLDS, np.reshape(scores, (-1, len(THRESHOLDS), 2)).mean(0), strict=True
    ):
        print(
            f"{threshold:<9}  {precision:.3f}      {recall:.3f}   {2 * precision * recall / (precision + recall):.3f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
