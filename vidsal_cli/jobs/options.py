"""Parsing and validating option values, for both the CLI and the Python API."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

from vidsal_cli.core.errors import UsageError
from vidsal_cli.pipeline.config import PROMPT_MODEL
from vidsal_cli.render import RENDERERS
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.structures.prompt import Prompt
from vidsal_cli.structures.time_range import TimeRange

PathLike = str | os.PathLike[str]
Time = float | Fraction | str
"""Seconds, or a time code such as `1:30.5`."""
Background = PathLike | tuple[int, int, int]

_COLOR_OVERRIDES = {"green": "lime"}
"""`green` is #00ff00, as chroma keying needs. In CSS it is #008000."""


def parse_time(value: Time) -> Fraction:
    """Return the seconds of a number, or of SS, MM:SS or HH:MM:SS with an optional fraction."""
    if isinstance(value, str):
        if value and re.fullmatch(r"([0-9]{1,9}(:[0-5]?[0-9]){0,2})?(\.[0-9]{1,9})?", value):
            parts = reversed(value.split(":"))
            return sum((Fraction(part) * 60**exponent for exponent, part in enumerate(parts)), Fraction())
    elif 0 <= value < math.inf:
        # The nearest simple fraction, so that the float 5 / 24 selects the frame at exactly 5/24 s.
        return value if isinstance(value, Fraction) else Fraction(float(value)).limit_denominator(10**6)
    raise UsageError(f"{value!r} is not a time: write seconds (90.5) or a time code (1:30.5)")


def parse_frame_rate(value: str | float | Fraction) -> Fraction:
    """Return the frames per second of a number, or of a decimal or a ratio as text."""
    if not isinstance(value, str) and 0 < value < math.inf:
        return Fraction(value) if isinstance(value, Fraction) else Fraction(float(value))
    text = str(value)
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,6}|/[1-9][0-9]{0,5})?", text) or not 0.001 <= Fraction(text) <= 1000:
        raise UsageError(f"{text!r} is not a frame rate up to 1000: write 25, 29.97 or 30000/1001")
    return Fraction(text)


def parse_aspect(value: str | float | Fraction) -> Fraction:
    """Return width / height of `9:16`, `2.39:1` or a number."""
    if not isinstance(value, str) and 0 < value < math.inf:
        return max(Fraction(value).limit_denominator(10**5), Fraction(1, 10**5))
    parts = re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]{1,5})?)(?:[:x/]([0-9]{1,5}(?:\.[0-9]{1,5})?))?", str(value))
    if not parts or not Fraction(parts[1]) or not Fraction(parts[2] or 1):
        raise UsageError(f"{value!r} is not an aspect ratio: write width:height, as 9:16 or 2.39:1")
    return Fraction(parts[1]) / Fraction(parts[2] or 1)


def parse_size(value: str | tuple[int, int]) -> tuple[int, int]:
    """Return (width, height) in pixels of `1080x1920` or of a pair."""
    text = value if isinstance(value, str) else "x".join(map(str, value))
    if not (parts := re.fullmatch(r"([1-9][0-9]{0,5})[xX×]([1-9][0-9]{0,5})", text)):
        raise UsageError(f"`size` must be a width and a height in pixels, as 1080x1920, not {value!r}")
    return int(parts[1]), int(parts[2])


def parse_background(value: Background) -> tuple[int, int, int] | Path:
    """Return an existing file, or the RGB values in 0..255 of a tuple, a hexadecimal color or a CSS color name."""
    from PIL import ImageColor

    if isinstance(value, tuple):
        name = f"rgb{tuple(map(int, value))}"
    elif Path(value).is_file():
        return Path(value)
    else:
        name = re.sub(r"^(?=[0-9a-f]+$)", "#", str(value).lower())
    with suppress(ValueError):
        red, green, blue, *alpha = ImageColor.getrgb(_COLOR_OVERRIDES.get(name, name))
        if not alpha and max(red, green, blue) <= 255:
            return red, green, blue
    raise UsageError(f"`background` {value!r} is neither a file nor a color such as #00b140 or white")


def parse_coordinates(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise UsageError(f"{text!r} is not a comma-separated list of pixel coordinates") from None


def select_model_name(model: str | None, prompt: Prompt | None) -> str | None:
    """Return the model that runs: a prompt needs only SAM, which is also a part of `best`."""
    if prompt and model not in (None, "best", PROMPT_MODEL):
        raise UsageError(f"a prompt runs SAM 2.1, so it cannot be combined with `model` {model}")
    return PROMPT_MODEL if prompt else model


def create_prompt(
    points: Iterable[Sequence[float]],
    exclude_points: Iterable[Sequence[float]],
    box: Sequence[float] | None,
    prompt_mask: PathLike | None,
    prompt_time: Time | None,
) -> Prompt | None:
    """Return None if no argument is given. Coordinates may be any sequences of numbers, including arrays."""
    values: list[Any] = [
        tuple(map(_to_tuple, points)),
        tuple(map(_to_tuple, exclude_points)),
        _to_tuple(box),
        None if prompt_mask is None else Path(prompt_mask),
        None if prompt_time is None else parse_time(prompt_time),
    ]
    return None if values == [(), (), None, None, None] else Prompt(*values)


def _to_tuple(value: object) -> object:
    """Any other value is left for `Prompt` to reject."""
    return tuple(value) if isinstance(value, Iterable) else value


def create_time_range(start: Time | None, end: Time | None) -> TimeRange:
    start_seconds, end_seconds = parse_time(start or 0), None if end is None else parse_time(end)
    if end_seconds is not None and end_seconds <= start_seconds:
        raise UsageError(f"`end` ({float(end_seconds):g} s) must be after `start` ({float(start_seconds):g} s)")
    return TimeRange(start_seconds, end_seconds)


def create_render_config(
    render: str,
    background: Background | None,
    blur: float | None,
    aspect: str | float | Fraction | None,
    size: str | tuple[int, int] | None,
    codec: str | None,
    crf: int | None,
    keep_hdr: bool,
) -> RenderConfig:
    """None selects an option's default. An option that `render` would ignore is an error."""
    if render not in RENDERERS:
        raise UsageError(f"unknown `render` {render!r}: choose from {', '.join(RENDERERS)}")
    for name, value, style in (
        ("background", background, "replace"),
        ("blur", blur, "blur"),
        ("aspect", aspect, "reframe"),
    ):
        if value is not None and render != style:
            raise UsageError(f"`{name}` requires `render` {style}")
    if render == "replace" and background is None:
        raise UsageError("`render` replace needs `background`: a color, an image or a video")
    for name, number, minimum, maximum in (("blur", blur, 0.01, 20), ("crf", crf, 0, 51)):
        if number is not None and not minimum <= number <= maximum:
            raise UsageError(f"`{name}` must be in {minimum}..{maximum}, not {number}")
    frame_size = None if size is None else parse_size(size)
    if aspect is None and frame_size and render == "reframe":
        aspect = Fraction(*frame_size)
    return RenderConfig(
        render=render,
        background=None if background is None else parse_background(background),
        blur=blur or RenderConfig.blur,
        aspect=RenderConfig.aspect if aspect is None else parse_aspect(aspect),
        size=frame_size,
        codec=codec,
        crf=crf,
        keep_hdr=keep_hdr,
    )
