"""Saved maps as a replacement for the network: a directory of images, or a matte video."""

from collections.abc import Generator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from vidsal_cli.core.arrays import Uint8Plane
from vidsal_cli.core.errors import UsageError, VidsalError
from vidsal_cli.core.streams import get_worker_count, parallel_map
from vidsal_cli.media.directories import is_image_file, list_images_by_stem
from vidsal_cli.media.masks import read_gray_image
from vidsal_cli.ops.image import get_size
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.time_range import TimeRange

_FRAME_COUNT_TOLERANCE = 0.01
"""The relative error of a frame count that is estimated from a header, in addition to one frame."""


class SavedMaps:
    """Maps in frame order, for either the whole source or only the time range of the job."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._images: dict[str, Path] | None = None
        if not path.exists():
            raise VidsalError(f"{path}: no such file or directory")
        if path.is_dir() or is_image_file(path):
            self._images = list_images_by_stem(path) if path.is_dir() else {path.stem: path}
            self.count = len(self._images)
        else:
            from vidsal_cli.media.matte_reader import count_matte_frames

            self.count = count_matte_frames(path)

    def covers_source(self, source_frame_count: int | None, range_frame_count: int | None) -> bool:
        """Whether the maps are for the whole source and not for a time range, given the estimated size of each."""
        if source_frame_count is None or range_frame_count is None:
            return False
        error = abs(self.count - source_frame_count)
        return error <= 1 + _FRAME_COUNT_TOLERANCE * source_frame_count and error <= abs(self.count - range_frame_count)

    def pair_with_frames(
        self, frames: Generator[Frame], time_range: TimeRange, covers_source: bool
    ) -> Generator[tuple[Frame, Uint8Plane]]:
        """Yield each frame of `time_range` with its (height, width) uint8 map, or raise `UsageError` on a mismatch."""
        with closing(frames):
            if (first_frame := next(frames, None)) is None:
                return
            names = list(self._images or ())
            # A directory that several ranges were saved to has no map for the frames between them.
            matches_names = time_range != TimeRange() and first_frame.name in names
            offset = names.index(first_frame.name) if matches_names else first_frame.index * covers_source
            position = offset
            with closing(self._read_maps(offset)) as maps:
                for frame in chain([first_frame], frames):
                    if (saliency_map := next(maps, None)) is None:
                        raise self._create_count_error(position + 1 + sum(1 for _ in frames))
                    if matches_names and names[position] != frame.name:
                        raise UsageError(f"{self.path} has no map named {frame.name}")
                    if get_size(saliency_map) != frame.pixels.size:
                        actual, expected = (
                            "{}×{}".format(*size) for size in (get_size(saliency_map), frame.pixels.size)
                        )
                        raise UsageError(f"{self.path}: the map of frame {frame.name} is {actual}, not {expected}")
                    position += 1
                    yield frame, saliency_map
        allows_surplus = time_range.end_seconds is not None and (matches_names or covers_source)
        if position < self.count and not allows_surplus:
            raise self._create_count_error(position)

    def _read_maps(self, offset: int) -> Generator[Uint8Plane]:
        if self._images is not None:
            yield from parallel_map(read_gray_image, list(self._images.values())[offset:], get_worker_count())
            return
        from vidsal_cli.media.matte_reader import read_matte_video

        with closing(read_matte_video(self.path)) as maps:
            yield from islice(maps, offset, None)

    def _create_count_error(self, frame_count: int) -> UsageError:
        return UsageError(f"{self.path} has {self.count} maps, but {frame_count} frames need one")
