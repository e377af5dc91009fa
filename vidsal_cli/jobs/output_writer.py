"""Writing every output of one job."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO

from vidsal_cli.core.arrays import Array
from vidsal_cli.core.atomic_files import remove_stale_temporary_files
from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.ownership import OverwritePolicy, validate_output_file, write_output
from vidsal_cli.flow.flo import encode_flo
from vidsal_cli.jobs.fingerprints import identify_source
from vidsal_cli.jobs.job import Job
from vidsal_cli.media.directory_writer import DirectoryWriter
from vidsal_cli.media.formats import STANDARD_STREAM
from vidsal_cli.media.image_reader import ImageSequenceReader
from vidsal_cli.media.images import encode_image
from vidsal_cli.media.reader import FrameReader
from vidsal_cli.media.track_writer import CropPathWriter, TrackWriter
from vidsal_cli.ops.image import resize_flow
from vidsal_cli.render import RenderTask
from vidsal_cli.render.contact_sheet import ContactSheet
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.time_range import TimeRange

if TYPE_CHECKING:
    from vidsal_cli.media.video_writer import VideoWriter


class EncodedFrame(NamedTuple):
    task: RenderTask
    pixels: Pixels | None
    """The rendered frame, if an output needs every frame rendered."""
    files: list[tuple[Path, str, bytes]]
    """The directory, name and content of each per-frame file."""


class OutputWriter:
    """Writes to temporary paths. `stack` renames the files after `finish`, and removes them on error."""

    def __init__(self, job: Job, reader: FrameReader, stack: ExitStack) -> None:
        self._job, self._reader, self._stack = job, reader, stack
        self._outputs = outputs = job.outputs
        self._source_identity = identify_source(job.source, reader.files)
        self.frame_count = 0
        self.warnings: list[str] = []
        self.decode_error: str | None = None
        for path in outputs.files:
            validate_output_file(path, self._get_policy(path))
        self._directory_writers = {path: self._open_directory(path) for path in outputs.directories}
        self._temporary_paths = {
            path: stack.enter_context(write_output(path, self._get_policy(path))) for path in outputs.files
        }
        self._video_writer = self._open_video(outputs.video) if outputs.video else None
        self._track_writer = outputs.tracks and TrackWriter(self._open_text(outputs.tracks), outputs.tracks.suffix)
        self._crop_path_writer = outputs.crop_path and CropPathWriter(self._open_text(outputs.crop_path))
        self._contact_sheet = ContactSheet()
        self._missing_object_ids = set(job.config.postprocess.object_ids)

    def encode(self, task: RenderTask) -> EncodedFrame:
        """Do the work of `write` that is thread-safe and independent of the frame order."""
        outputs, result, frame = self._outputs, task.result, task.result.frame
        pixels = task.draw() if outputs.video or outputs.images else None
        files = []
        if outputs.images and pixels:
            files.append((outputs.images, f"{frame.name}.png", encode_image(pixels.array)))
        if outputs.maps:
            files.append((outputs.maps, f"{frame.name}.png", encode_image(result.saliency_map)))
        if outputs.flow:
            files.append((outputs.flow, f"{frame.name}.flo", encode_flo(resize_flow(result.flow, frame.pixels.size))))
        return EncodedFrame(task, pixels, files)

    def write(self, encoded: EncodedFrame) -> None:
        result, draw, crop_box = encoded.task
        if (image_path := self._outputs.image) and not self.frame_count:
            self._write_image(image_path, draw().array)
        if self._video_writer and encoded.pixels:
            self._video_writer.write(result.frame, encoded.pixels)
        if self._track_writer:
            self._track_writer.write(result)
        if self._crop_path_writer and crop_box:
            self._crop_path_writer.write(result.frame, crop_box)
        if self._outputs.contact_sheet:
            self._contact_sheet.add_result(result)
        for directory, name, content in encoded.files:
            self._directory_writers[directory].write(name, content)
        self._missing_object_ids.difference_update(item.id for item in result.objects)
        self.frame_count += 1

    def finish(self) -> None:
        if missing_ids := ", ".join(map(str, sorted(self._missing_object_ids))):
            self.warnings.append(f"no frame has `object_ids` {missing_ids}: `render` objects shows the ids")
        if self._video_writer:
            self._video_writer.finish()
            self.warnings += self._video_writer.notices
            self.decode_error = self._video_writer.decode_error
        if self._outputs.contact_sheet:
            self._write_image(self._outputs.contact_sheet, self._contact_sheet.render_image())
        for writer in self._directory_writers.values():
            writer.commit()
        for directory in {*self._outputs.directories, *(path.parent for path in self._temporary_paths.values())}:
            remove_stale_temporary_files(directory)

    def _get_policy(self, path: Path) -> OverwritePolicy:
        return OverwritePolicy(self._job.overwrite, self._source_identity, path in self._outputs.default_paths)

    def _write_image(self, path: Path, image: Array) -> None:
        self._temporary_paths[path].write_bytes(encode_image(image, path.suffix.lower()))

    def _open_directory(self, path: Path) -> DirectoryWriter:
        if isinstance(self._reader, ImageSequenceReader) and not self._job.source.is_dir():
            # Single images accumulate in one directory, each under the stem of its input.
            writer = DirectoryWriter(path, self._get_policy(path)._replace(is_default_name=True))
        else:
            is_partial = self._job.config.time_range != TimeRange()
            writer = DirectoryWriter(path, self._get_policy(path), prunes=True, is_partial=is_partial)
        return self._stack.enter_context(closing(writer))

    def _open_text(self, path: Path) -> TextIO:
        if path == STANDARD_STREAM:
            return sys.stdout
        return self._stack.enter_context(self._temporary_paths[path].open("w", newline=""))

    def _open_video(self, path: Path) -> VideoWriter:
        from vidsal_cli.media.video_writer import VideoWriter

        if path == STANDARD_STREAM and sys.stdout.isatty():
            raise UsageError("stdout is a terminal: redirect it, or give `output` a path")
        config, temporary_path = self._job.config, self._temporary_paths.get(path)
        writer = VideoWriter(path, temporary_path, self._reader, config.render.encoder_config, config.time_range)
        self._stack.callback(writer.abort)
        return writer
