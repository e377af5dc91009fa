"""Frames from image files."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from fractions import Fraction
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.limits import FrameTooLargeError
from vidsal_cli.core.streams import get_worker_count, parallel_map
from vidsal_cli.media.directories import list_images_by_stem
from vidsal_cli.media.image_decoder import DecodedImage, decode_image, decode_tiff_page, list_tiff_pages
from vidsal_cli.media.reader import FrameReader
from vidsal_cli.structures.color import SRGB, convert_bit_depth
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.pixels import UINT8, UINT16, Pixels
from vidsal_cli.structures.time_range import TimeRange

_MAX_LISTED_NAMES = 5


class _Entry(NamedTuple):
    frame_index: int
    path: Path
    page: int | None
    """None unless the file has several."""


class ImageSequenceReader(FrameReader):
    def __init__(self, path: Path, frame_rate: Fraction, time_range: TimeRange) -> None:
        """`path` is a directory of frames or one image. Each page of a multi-page TIFF is a frame."""
        self.path, self.time_range, self.frame_rate, self.time_base = path, time_range, frame_rate, 1 / frame_rate
        self.files = list(list_images_by_stem(path).values()) if path.is_dir() else [path]
        if not self.files:
            raise VidsalError(f"{path} contains no images")
        pages = ((file, page) for file in self.files for page in _list_pages(file))
        self._entries = [
            _Entry(index, *page) for index, page in enumerate(pages) if time_range.contains_time(index / frame_rate)
        ]
        self.expected_frame_count = len(self._entries)

    def frames(self) -> Generator[Frame]:
        corrupt_names = []
        with closing(parallel_map(lambda task: task(), self._create_tasks(), get_worker_count())) as results:
            for entry, image in results:
                if image is None or image.is_corrupt:
                    corrupt_names.append(entry.path.name + ("" if entry.page is None else f" page {entry.page + 1}"))
                    names = ", ".join(corrupt_names[:_MAX_LISTED_NAMES]) + ", …" * (
                        len(corrupt_names) > _MAX_LISTED_NAMES
                    )
                    counts = f"{len(corrupt_names)} of {len(self._entries)}"
                    self.decode_error = f"{counts} images cannot be decoded, in part or at all: {names}"
                if image:
                    yield self._create_frame(entry, image)

    def _create_tasks(self) -> Generator[Callable[[], tuple[_Entry, DecodedImage | None]]]:
        """Files are decoded in parallel. Pages are decoded here, in order, as they form a linked list."""
        for path, entries in groupby(self._entries, lambda entry: entry.path):
            with ExitStack() as stack:
                tiff = None
                for entry in entries:
                    if entry.page is None:
                        yield partial(_try_decoding, entry, partial(decode_image, path, check_jpeg=True))
                    else:
                        tiff = tiff or stack.enter_context(Image.open(path, formats=["TIFF"]))
                        result = _try_decoding(entry, partial(decode_tiff_page, tiff, entry.page, path))
                        yield lambda result=result: result  # type: ignore[misc]

    def _create_frame(self, entry: _Entry, image: DecodedImage) -> Frame:
        return Frame(
            entry.frame_index,
            entry.path.stem + ("" if entry.page is None else f"_{entry.page:06d}"),
            entry.frame_index * self.time_base,
            self.time_base,
            Pixels((convert_bit_depth(image.rgb, UINT8),), SRGB),
            image.alpha,
            high_depth_pixels=Pixels((image.rgb,), SRGB)
            if self.keeps_high_depth and image.rgb.dtype == UINT16
            else None,
        )


def _list_pages(path: Path) -> list[int] | list[None]:
    pages = list_tiff_pages(path) if path.suffix.lower() in (".tif", ".tiff") else [0]
    return [None] if pages == [0] else pages


def _try_decoding(entry: _Entry, decode: Callable[[], DecodedImage]) -> tuple[_Entry, DecodedImage | None]:
    try:
        return entry, decode()
    except FrameTooLargeError:
        raise
    except VidsalError:
        return entry, None
