from pathlib import Path

import numpy as np
import pytest
import scipy.io

from tests.helpers import read_small_frames, write_frames
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.training.datasets import list_published_examples
from vidsal_cli.training.example_pool import ExamplePool
from vidsal_cli.training.samples import draw_contour_sample

FRAMES = read_small_frames(3)
LEFT_QUARTER = np.pad(np.full((120, 40), 255, np.uint8), ((0, 0), (0, 120)))


def get_label_fractions():
    return [example.read_label().mean() / 255 for example in list_published_examples(Path())]


def test_davis_lists_only_the_training_split():
    for name in ("bear", "camel"):
        write_frames(Path("JPEGImages/480p", name), FRAMES, "{:05d}.jpg")
        opaque = np.dstack([LEFT_QUARTER, np.full_like(LEFT_QUARTER, 255)])
        write_frames(Path("Annotations/480p", name), [opaque] * 3, "{:05d}.png")
    Path("ImageSets/480p").mkdir(parents=True)
    Path("ImageSets/480p/train.txt").write_text("/JPEGImages/480p/bear/00000.jpg /Annotations/480p/bear/00000.png \n")
    actual = [
        (example.sequence, int(example.frame.stem), [int(path.stem) for path in example.neighbors])
        for example in list_published_examples(Path())
    ]
    assert actual == [("bear", 0, [1, 2]), ("bear", 1, [0, 2]), ("bear", 2, [1, 0])]
    assert get_label_fractions() == [0.25] * 3


def test_segtrack_unites_objects_and_pairs_by_stem():
    write_frames(Path("JPEGImages/worm"), FRAMES[:2], "{}.bmp")
    write_frames(Path("JPEGImages"), FRAMES[:1], "unrelated.jpg")
    write_frames(Path("GroundTruth/worm/1"), [LEFT_QUARTER] * 3, "{}.png")
    write_frames(Path("GroundTruth/worm/2"), [LEFT_QUARTER[:, ::-1]] * 3, "{}.bmp")
    assert get_label_fractions() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("image_path", "label_path", "label"),
    [
        ("DUTS-TR/DUTS-TR-Image/{}.jpg", "DUTS-TR/DUTS-TR-Mask/{}.png", LEFT_QUARTER),
        ("training/{}.png", "training/{}_matte.png", LEFT_QUARTER),
        ("PNGImages/{}.png", "PedMasks/{}_mask.png", LEFT_QUARTER // 255 * np.repeat(np.uint8([1, 2]), 60)[:, None]),
        ("pascal/{}.jpg", "mask/{}.png", (LEFT_QUARTER // 2 + 42)),
    ],
    ids=["duts", "portraits", "penn_fudan", "pascal_s"],
)
def test_still_layouts_pair_images_with_labels(image_path, label_path, label):
    write_frames(Path(image_path).parent, FRAMES, Path(image_path).name)
    write_frames(Path(label_path).parent, [label] * 3, Path(label_path).name)
    write_frames(Path("testing"), FRAMES)
    assert [example.neighbors for example in list_published_examples(Path())] == [()] * 3
    assert get_label_fractions() == [0.25] * 3


def test_clothing_lists_only_images_with_pixel_labels():
    write_frames(Path("photos"), FRAMES, "{}.jpg")
    Path("annotations/pixel-level").mkdir(parents=True)
    scipy.io.savemat("annotations/pixel-level/1.mat", {"groundtruth": LEFT_QUARTER // 255 * 41})
    assert get_label_fractions() == [0.25]


def test_bsds_averages_annotations_and_excludes_the_test_split():
    annotations = np.empty((1, 2), object)
    annotations[0] = [{"Boundaries": np.indices((120, 160))[1] % 8 == 0}, {"Boundaries": np.zeros((120, 160))}]
    for split in ("train", "val", "test"):
        write_frames(Path("images", split), FRAMES[:1], f"{split}.jpg")
        Path("groundTruth", split).mkdir(parents=True)
        scipy.io.savemat(f"groundTruth/{split}/{split}.mat", {"groundTruth": annotations})
    examples = list_published_examples(Path())
    assert [example.sequence for example in examples] == ["train", "val"]
    sample = draw_contour_sample(ExamplePool(examples, 1, None), 96, np.random.default_rng(1))
    assert np.unique(sample["image"][..., 3]).tolist() == [0, 128]


def test_unknown_layout_error_names_the_other_options():
    with pytest.raises(VidsalError, match="--frames and --masks"):
        list_published_examples(Path())
