"""The options that determine how results are rendered and encoded."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from vidsal_cli.media.containers import EncoderConfig
from vidsal_cli.render import RENDERERS


@dataclass(frozen=True)
class RenderConfig:
    render: str = "overlay"
    """A key of `RENDERERS`."""
    background: tuple[int, int, int] | Path | None = None
    """For `replace`: an sRGB color in 0..255, an image or a video."""
    blur: float = 1.0
    """For `blur`: the Gaussian's standard deviation, as a percentage of the frame's shorter edge."""
    aspect: Fraction = Fraction(9, 16)
    """For `reframe`: the crop window's width divided by its height."""
    crf: int | None = None
    codec: str | None = None
    keep_hdr: bool = False
    size: tuple[int, int] | None = None

    @property
    def encoder_config(self) -> EncoderConfig:
        return EncoderConfig(RENDERERS[self.render].content, self.codec, self.crf, self.keep_hdr, self.size)
