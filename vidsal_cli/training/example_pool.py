"""The examples of a run, and how samplers draw from them."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
from numpy.random import Generator

from vidsal_cli.core.arrays import Array
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.images import read_image
from vidsal_cli.training.datasets import Example
from vidsal_cli.training.flow_cache import FlowCache

type LabeledImage = Array
"""(height, width, 4) uint8: RGB, then the label in 0..255."""

type Sample = dict[str, Array]
"""`image`, a square `LabeledImage`, and the network's other arguments by name as (height, width, channels) floats."""


def read_labeled_image(example: Example) -> LabeledImage:
    rgb, label = read_image(example.frame)[0], example.read_label()
    if rgb.shape[:2] != label.shape:
        raise VidsalError(f"{example.labels[0]} is not the size of {example.frame}")
    return cv2.insertChannel(label, cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), 3)


@dataclass
class ExamplePool:
    examples: list[Example]
    still_fraction: float
    flow_cache: FlowCache
    side_maps: dict[Example, Array] = field(default_factory=dict)
    """The cached output of a frozen extractor."""

    @cached_property
    def stills(self) -> list[Example]:
        return [example for example in self.examples if not example.neighbors]

    @cached_property
    def video_frames(self) -> list[Example]:
        return [example for example in self.examples if example.neighbors for _ in range(example.weight)]

    @cached_property
    def people(self) -> list[Example]:
        return [example for example in self.examples if example.is_full_body]

    def draw_example(self, rng: Generator) -> Example:
        group = self.stills if rng.random() < self.still_fraction else self.video_frames
        return choose_example(group or self.examples, rng)


def choose_example(examples: list[Example], rng: Generator) -> Example:
    return examples[rng.integers(len(examples))]
