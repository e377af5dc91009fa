"""Track files, with one JSON line per frame or one CSV row per object, and crop path files."""

import csv
import json
from typing import Any, TextIO

from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.saliency_frame import SaliencyFrame, SalientObject

FORMAT_VERSION = 1
_FRAME_COLUMNS = ("version", "frame", "time_s", "shot")
_BOX_COLUMNS = ("left", "top", "right", "bottom")
_OBJECT_COLUMNS = ("id", *_BOX_COLUMNS, "centre_x", "centre_y", "area", "score")


def _get_frame_values(frame: Frame) -> tuple[int, int, float, int]:
    return FORMAT_VERSION, frame.index, round(float(frame.time_seconds), 6), frame.shot


def _serialize_object(item: SalientObject) -> dict[str, Any]:
    return {"id": item.id, "box": list(item.box), "centre": item.centre, "area": item.area, "score": item.score}


class TrackWriter:
    """Writes CSV if `suffix` is `.csv`, and JSON Lines otherwise. Each frame is flushed, for a reader on a pipe."""

    def __init__(self, file: TextIO, suffix: str) -> None:
        self._file = file
        self._csv_writer = csv.writer(file) if suffix.lower() == ".csv" else None
        if self._csv_writer:
            self._csv_writer.writerow((*_FRAME_COLUMNS, *_OBJECT_COLUMNS))

    def write(self, result: SaliencyFrame) -> None:
        values = _get_frame_values(result.frame)
        if self._csv_writer:
            for item in result.objects:
                self._csv_writer.writerow((*values, item.id, *item.box, *item.centre, item.area, item.score))
        else:
            row = dict(zip(_FRAME_COLUMNS, values, strict=True))
            print(json.dumps(row | {"objects": list(map(_serialize_object, result.objects))}), file=self._file)
        self._file.flush()


class CropPathWriter:
    """Writes one CSV row per frame."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._csv_writer = file, csv.writer(file)
        self._csv_writer.writerow((*_FRAME_COLUMNS, *_BOX_COLUMNS))

    def write(self, frame: Frame, crop_box: tuple[float, float, float, float]) -> None:
        """`crop_box` is (left, top, right, bottom) in fractional display pixels."""
        self._csv_writer.writerow((*_get_frame_values(frame), *(round(float(edge), 2) for edge in crop_box)))
        self._file.flush()
