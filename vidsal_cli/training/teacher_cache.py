"""A teacher network's maps of unlabeled videos and images, computed once and stored on disk."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import batched, islice
from pathlib import Path

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, RgbImage
from vidsal_cli.core.atomic_files import write_atomically
from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.progress import ProgressFactory
from vidsal_cli.core.streams import get_worker_count, parallel_map
from vidsal_cli.media.formats import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from vidsal_cli.media.images import encode_image, read_image
from vidsal_cli.media.sources import open_reader
from vidsal_cli.models.backends import create_segmenter
from vidsal_cli.models.protocols import preprocess_flow
from vidsal_cli.ops.image import get_size, resize, sigmoid, to_uint8
from vidsal_cli.training.datasets import Example, get_neighbors, read_teacher_map
from vidsal_cli.training.distillation import Teacher
from vidsal_cli.training.flow_cache import FlowCache

_MAX_FRAME_SIZE = 640
_MAX_CLIP_FRAMES = 300
_LABELED_FRAMES_PER_CLIP = 8
_EXAMPLE_WEIGHT = 3
"""These frames are far apart, so each is drawn more often than a frame of a densely labeled video."""


def label_with_teacher(
    roots: Sequence[Path], teacher: Teacher, flow_cache: FlowCache, create_progress: ProgressFactory
) -> list[Example]:
    """Return model-labelled examples of the videos and still images under `roots`, cached beside the flow."""
    directory, examples = flow_cache.directory / "teacher", []
    sources = [source for root in roots for source in _list_sources(root)]
    with create_progress("unlabeled frames", len(sources)) as advance:
        for frames in parallel_map(lambda source: _extract_frames(source, directory), sources, get_worker_count()):
            for index in range(0, len(frames), math.ceil(len(frames) / _LABELED_FRAMES_PER_CLIP) or 1):
                label = frames[index].with_suffix(f".{teacher.digest}.png")
                examples.append(Example(label.parent.name, frames[index], (label,), get_neighbors(frames, index)))
            advance(1)
    missing = [example for example in examples if not example.labels[0].exists()]
    flow_cache.fill(missing, teacher.device, create_progress)

    segmenter = create_segmenter(teacher.weights, teacher.device)
    spec = segmenter.input_spec

    def label_batch(batch: Sequence[Example]) -> int:
        frames = [read_image(example.frame)[0] for example in batch]
        images = np.stack([resize(rgb, (spec.size, spec.size)) for rgb in frames])
        flows = np.stack([preprocess_flow(flow_cache.read(example), spec) for example in batch])
        for example, rgb, output in zip(batch, frames, segmenter.predict_logits(images, flows), strict=True):
            _write_image(example.labels[0], to_uint8(sigmoid(resize(output.logits, get_size(rgb)))))
        return len(batch)

    with create_progress("teacher maps", len(missing)) as advance:
        batches = batched(missing, segmenter.batch_size, strict=False)
        for map_count in parallel_map(label_batch, batches, segmenter.thread_count):
            advance(map_count)
    return [replace(example, label_reader=read_teacher_map, weight=_EXAMPLE_WEIGHT) for example in examples]


def _list_sources(root: Path) -> list[Path]:
    paths = [root] if root.is_file() else sorted(root.rglob("[!.]*"))
    if not (sources := [path for path in paths if path.suffix.lower() in {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES}]):
        raise UsageError(f"{root} contains no videos or images")
    return sources


def _read_frames(source: Path) -> Iterator[RgbImage]:
    with closing(open_reader(source).frames()) as frames:
        yield from (frame.display_pixels.rgb for frame in islice(frames, _MAX_CLIP_FRAMES))


def _extract_frames(source: Path, cache_directory: Path) -> list[Path]:
    """Store the first frames of `source` as small JPEG files, in a directory named by the hash of its content."""
    with source.open("rb") as file:
        directory = cache_directory / hashlib.file_digest(file, "sha256").hexdigest()[:32]
    if not (marker := directory / "complete").exists():
        directory.mkdir(parents=True, exist_ok=True)
        for index, rgb in enumerate(_read_frames(source)):
            scale = min(_MAX_FRAME_SIZE / max(get_size(rgb)), 1)
            small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            _write_image(directory / f"{index:06d}.jpg", small)
        marker.touch()
    return sorted(directory.glob("*.jpg"))


def _write_image(path: Path, image: Array) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_image(image, path.suffix))
