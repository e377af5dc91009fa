"""Static HDR metadata: the mastering display (SMPTE ST 2086) and the content light level (CTA-861.3)."""

import struct
from dataclasses import dataclass


@dataclass(frozen=True)
class HdrMetadata:
    mastering_display: tuple[float, ...] | None = None
    """The x and y of red, green, blue and white, then the minimum and maximum luminance in nits."""
    content_light_level: tuple[int, int] | None = None
    """MaxCLL and MaxFALL, in nits."""

    @classmethod
    def from_side_data(cls, mastering_display: bytes | None, content_light_level: bytes | None) -> HdrMetadata:
        """Parse FFmpeg's `AVMasteringDisplayMetadata` and `AVContentLightMetadata`."""
        display = None
        if mastering_display:
            *terms, has_primaries, has_luminance = struct.unpack_from("22i", mastering_display)
            if has_primaries and has_luminance and all(terms[1::2]):
                display = tuple(terms[index] / terms[index + 1] for index in range(0, len(terms), 2))
        return cls(display, struct.unpack_from("2I", content_light_level) if content_light_level else None)

    def __bool__(self) -> bool:
        return bool(self.mastering_display or self.content_light_level)

    def format_options(self, names: tuple[str, str], as_integers: bool) -> dict[str, str]:
        """Return the values that are present under the two `names`, in the notation of x265, SVT-AV1 and ffmpeg.

        With `as_integers`, chromaticities are in units of 0.00002 and luminances in units of 0.0001 nits.
        """
        options = {}
        if self.mastering_display:
            scales = (50000,) * 8 + (10000,) * 2
            values = [
                str(round(value * scale)) if as_integers else f"{value:.5f}"
                for value, scale in zip(self.mastering_display, scales, strict=True)
            ]
            options[names[0]] = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values)
        if self.content_light_level:
            options[names[1]] = "{},{}".format(*self.content_light_level)
        return options
