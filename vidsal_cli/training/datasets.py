"""Listing the labeled images of a data set, in its publisher's layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from vidsal_cli.core.arrays import Uint8Plane
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.directories import (
    find_sequence_directories,
    list_images_by_stem,
    list_masks_by_stem,
    parse_sequence_names,
)
from vidsal_cli.media.masks import read_gray_image, read_soft_mask
from vidsal_cli.ops.image import to_uint8

_NEIGHBOR_OFFSETS = (-1, 1, -2, 2, -3, 3)


def read_contour_label(paths: Sequence[Path]) -> Uint8Plane:
    """Return the fraction of BSDS500's annotators who drew a contour at each pixel, scaled to 0..255."""
    from scipy.io import loadmat

    annotations = loadmat(paths[0])["groundTruth"][0]
    return to_uint8(np.array([annotation["Boundaries"][0, 0] for annotation in annotations], np.float32).mean(0))


def read_teacher_map(paths: Sequence[Path]) -> Uint8Plane:
    return read_gray_image(paths[0])


def _read_parsing_label(paths: Sequence[Path]) -> Uint8Plane:
    from scipy.io import loadmat

    return np.ascontiguousarray((loadmat(paths[0])["groundtruth"] > 0) * np.uint8(255))


def _read_graded_label(paths: Sequence[Path]) -> Uint8Plane:
    """PASCAL-S stores the fraction of observers who chose each object."""
    return cv2.threshold(read_gray_image(paths[0]), 127, 255, cv2.THRESH_BINARY)[1]


@dataclass(frozen=True)
class Example:
    sequence: str
    frame: Path
    labels: tuple[Path, ...]
    neighbors: tuple[Path, ...] = ()
    """Frames of the same video, nearest first. The first is the flow's target at inference. A still has none."""
    label_reader: Callable[[Sequence[Path]], Uint8Plane] = read_soft_mask
    is_full_body: bool = False
    """The label is one whole person, which copy-paste augmentation can use as an onlooker."""
    weight: int = 1
    """The relative probability of drawing a video frame."""

    def read_label(self) -> Uint8Plane:
        return self.label_reader(self.labels)


def list_published_examples(root: Path) -> list[Example]:
    """List the training split of the data set at `root`. No test split is ever listed."""
    if (split := root / "ImageSets/480p/train.txt").is_file():
        names = parse_sequence_names([str(split)])
        return list_directory_examples(root / "JPEGImages/480p", root / "Annotations/480p", names)
    if (root / "GroundTruth").is_dir() and (root / "JPEGImages").is_dir():
        return list_directory_examples(root / "JPEGImages", root / "GroundTruth")
    for bsds in (root, root / "data", root / "BSDS500/data"):
        if (bsds / "groundTruth").is_dir():
            return list_contour_examples(bsds, "train") + list_contour_examples(bsds, "val")
    for image_pattern, label_template, label_reader, is_full_body in _STILL_LAYOUTS:
        pairs = ((path, root / label_template.format(path.stem)) for path in sorted(root.glob(image_pattern)))
        if examples := [
            Example(image.stem, image, (label,), (), label_reader, is_full_body)
            for image, label in pairs
            if label.is_file() and not image.name.startswith(".")
        ]:
            return examples
    raise VidsalError(f"{root} is not the root of a supported data set: for other data, use --frames and --masks")


_STILL_LAYOUTS = (
    ("DUTS-TR-Image/*.jpg", "DUTS-TR-Mask/{}.png", read_soft_mask, False),
    ("DUTS-TR/DUTS-TR-Image/*.jpg", "DUTS-TR/DUTS-TR-Mask/{}.png", read_soft_mask, False),
    ("training/*.png", "training/{}_matte.png", read_soft_mask, False),  # CUHK portrait mattes
    ("photos/*.jpg", "annotations/pixel-level/{}.mat", _read_parsing_label, True),  # clothing co-parsing
    ("PNGImages/*.png", "PedMasks/{}_mask.png", read_soft_mask, False),  # Penn-Fudan
    ("pascal/*.jpg", "mask/{}.png", _read_graded_label, False),  # PASCAL-S
    ("imgs/pascal/*.jpg", "masks/pascal/{}.png", _read_graded_label, False),
)


def list_contour_examples(root: Path, split: str) -> list[Example]:
    return [
        Example(stem, path, (root / "groundTruth" / split / f"{stem}.mat",), label_reader=read_contour_label)
        for stem, path in list_images_by_stem(root / "images" / split).items()
    ]


def get_neighbors(frames: Sequence[Path], index: int) -> tuple[Path, ...]:
    return tuple(frames[index + offset] for offset in _NEIGHBOR_OFFSETS if 0 <= index + offset < len(frames))


def list_directory_examples(frames_root: Path, masks_root: Path, names: Sequence[str] = ()) -> list[Example]:
    """List every frame that has a mask with the same stem. The other frames still serve as neighbors."""
    examples = []
    for directory in find_sequence_directories(frames_root, names):
        mask_directory = masks_root / directory.relative_to(frames_root)
        masks = list_masks_by_stem(mask_directory) if mask_directory.is_dir() else {}
        frames = list(list_images_by_stem(directory).values())
        labeled = [
            Example(directory.name, frame, tuple(masks[frame.stem]), get_neighbors(frames, index))
            for index, frame in enumerate(frames)
            if frame.stem in masks
        ]
        if not labeled:
            raise VidsalError(f"{mask_directory} has no mask named like a frame of {directory}")
        examples += labeled
    return examples
