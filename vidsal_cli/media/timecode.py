"""SMPTE timecode arithmetic."""

import re
from fractions import Fraction


def offset_timecode(timecode: str, frame_count: int, frame_rate: Fraction) -> str | None:
    """Return `timecode` (HH:MM:SS:FF) advanced by `frame_count` frames, or None if it is malformed.

    A semicolon before FF marks drop-frame timecode, which skips the first two frame numbers (four at 59.94 fps) of
    each minute that is not a multiple of ten.
    """
    if not (match := re.fullmatch(r"(\d\d?):(\d\d):(\d\d)([:;.])(\d{1,3})", timecode)):
        return None
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    rate = max(round(frame_rate), 1)
    drop_count = rate // 15 if match[4] != ":" and rate % 30 == 0 else 0
    minutes += 60 * hours
    index = (60 * minutes + seconds) * rate + frames - drop_count * (minutes - minutes // 10) + frame_count
    frames_per_minute = 60 * rate - drop_count
    block_count, remainder = divmod(index, 10 * frames_per_minute + drop_count)
    number = index + drop_count * (9 * block_count + max(remainder - drop_count, 0) // frames_per_minute)
    seconds, frames = divmod(number, rate)
    separator = ";" if drop_count else ":"
    return f"{seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{separator}{frames:02d}"
