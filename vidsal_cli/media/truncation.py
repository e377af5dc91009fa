"""Detecting truncation in the formats for which FFmpeg does not report it."""

import os
import re
from pathlib import Path

_MAX_OGG_PAGE_BYTES = 27 + 255 + 255 * 255
_OGG_END_OF_STREAM_FLAG = 4
_EXR_TILED_FLAG, _EXR_MULTI_PART_FLAG = 0x200, 0x1000
_EXR_ATTRIBUTE_HEADER = re.compile(rb"[^\0]+\0[^\0]+\0(.{4})", re.DOTALL)
"""The name, the type and the size of the value."""


def is_truncated(path: Path, format_name: str, last_packet_end: int) -> bool:
    """`last_packet_end` is the byte offset after the last video packet."""
    with path.open("rb") as file:
        file_size = file.seek(0, os.SEEK_END)
        file.seek(max(file_size - _MAX_OGG_PAGE_BYTES, 0))
        tail = file.read()
    match format_name:
        case "yuv4mpegpipe":
            return last_packet_end < file_size
        case "apng":
            return b"IEND" not in tail
        case "ogg":
            return not _ends_with_final_ogg_page(tail)
    return False


def _ends_with_final_ogg_page(tail: bytes) -> bool:
    """RFC 3533: a page has 27 header bytes, the last of which counts the segment sizes that follow."""
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return False
    return bool(page[5] & _OGG_END_OF_STREAM_FLAG) and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])


def is_exr_truncated(data: bytes) -> bool:
    """Whether a chunk of a single-part OpenEXR file is missing. FFmpeg leaves such rows black, with no error."""
    flags, position = int.from_bytes(data[4:8], "little"), 8
    if flags & _EXR_MULTI_PART_FLAG:
        return False
    while attribute := _EXR_ATTRIBUTE_HEADER.match(data, position):
        position = attribute.end() + int.from_bytes(attribute[1], "little")
    # The table of chunk offsets follows the header's terminator, and ends where the first chunk starts.
    position, table_end, last_offset = position + 1, len(data), 0
    while position < table_end:
        offset = int.from_bytes(data[position : position + 8], "little")
        if offset <= position:
            return True
        position, table_end, last_offset = position + 8, min(table_end, offset), max(last_offset, offset)
    size_end = last_offset + (20 if flags & _EXR_TILED_FLAG else 8)
    return size_end + int.from_bytes(data[size_end - 4 : size_end], "little") > len(data)
