"""Alpha error with and without `edges`: python benchmarks/matte.py PORTRAITS [MODEL]

It scores the 100 CUHK portraits that `vidsal train matte` holds out. MAE is over the whole image, in 0..1.
"""

import sys
from pathlib import Path

import numpy as np

from vidsal_cli import detect, load_model
from vidsal_cli.training.matte import split_portraits
from vidsal_cli.training.matte_samples import list_portraits_and_objects, read_image_and_alpha


def main(root: Path, model_name: str = "fast") -> None:
    portraits = split_portraits(list_portraits_and_objects([root])[0])[1]
    for label, disabled_stages in {"bilinear": ["edges"], "matte": []}.items():
        model, errors = load_model(model_name, without=disabled_stages), []
        for portrait in portraits:
            image, alpha = read_image_and_alpha(portrait)
            (detection,) = detect([image], model)
            errors.append(np.abs(detection.saliency - alpha).mean())
        print(f"{label:8} MAE {np.mean(errors):.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
