"""Color spaces, and conversion between them: gamut mapping, tone mapping and YUV matrices."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array

# FFmpeg's names for the code points of ITU-T H.273 that vidsal can keep.
MATRIX_CODES = {"bt709": 1, "bt470bg": 5, "smpte170m": 6, "bt2020nc": 9}
PRIMARIES_CODES = {
    "bt709": 1,
    "bt470m": 4,
    "bt470bg": 5,
    "smpte170m": 6,
    "smpte240m": 7,
    "bt2020": 9,
    "smpte431": 11,
    "smpte432": 12,
}
TRANSFER_CODES = {
    "bt709": 1,
    "bt470m": 4,
    "bt470bg": 5,
    "smpte170m": 6,
    "smpte240m": 7,
    "linear": 8,
    "iec61966-2-1": 13,
    "smpte2084": 16,
    "arib-std-b67": 18,
}

_RED_AND_BLUE_LUMA_WEIGHTS = {
    "bt709": (0.2126, 0.0722),
    "bt470bg": (0.299, 0.114),
    "smpte170m": (0.299, 0.114),
    "bt2020nc": (0.2627, 0.0593),
}
_BT709_CHROMATICITIES = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06))
_P3_CHROMATICITIES = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
_WIDE_GAMUT_CHROMATICITIES = {
    "bt2020": ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),
    "smpte431": _P3_CHROMATICITIES,
    "smpte432": _P3_CHROMATICITIES,
}
_D65_CHROMATICITY = (0.3127, 0.329)
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_TONE_MAP_KNEE, _TONE_MAP_PEAK = 0.5, 10.0  # multiples of reference white
_PIXELS_PER_STRIP = 1 << 15  # keeps the float intermediates in the CPU cache


@dataclass(frozen=True)
class ColorMetadata:
    """Keys of `MATRIX_CODES`, `PRIMARIES_CODES` and `TRANSFER_CODES`. YUV is always limited range."""

    matrix: str = "bt709"
    primaries: str = "bt709"
    transfer: str = "bt709"

    @classmethod
    def from_codes(cls, matrix: int, primaries: int, transfer: int) -> ColorMetadata:
        """Translate H.273 code points. An unknown one becomes BT.709, or BT.2020 for the primaries of HDR."""

        def get_name(codes: dict[str, int], code: int, default: str = "bt709") -> str:
            return next((name for name in codes if codes[name] == code), default)

        transfer_name = get_name(TRANSFER_CODES, transfer)
        default_primaries = "bt2020" if cls(transfer=transfer_name).is_hdr else "bt709"
        return cls(
            get_name(MATRIX_CODES, matrix), get_name(PRIMARIES_CODES, primaries, default_primaries), transfer_name
        )

    @property
    def is_hdr(self) -> bool:
        return self.transfer in ("smpte2084", "arib-std-b67")

    def has_same_rgb_space(self, other: ColorMetadata) -> bool:
        """Whether RGB values need no conversion. As in players, SDR curves and narrow gamuts are interchangeable."""
        has_same_curve = self.transfer == other.transfer or not (self.is_hdr or other.is_hdr)
        return has_same_curve and _get_chromaticities(self.primaries) == _get_chromaticities(other.primaries)


BT709 = ColorMetadata()
SRGB = ColorMetadata(transfer="iec61966-2-1")


@cache
def get_rgb_to_yuv_matrix(matrix: str, is_high_depth: bool = False) -> Array:
    """Return the 3×4 affine map from 8-bit RGB to 8-bit YUV, or from 16-bit RGB to 10-bit YUV."""
    red, blue = _RED_AND_BLUE_LUMA_WEIGHTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    rows = [luma * 219, (np.array([0, 0, 1]) - luma) * 112 / (1 - blue), (np.array([1, 0, 0]) - luma) * 112 / (1 - red)]
    white, scale = (65535, 4) if is_high_depth else (255, 1)
    return np.column_stack([np.array(rows) / white, [16, 128, 128]]) * scale


@cache
def get_yuv_to_rgb_matrix(matrix: str, is_high_depth: bool = False) -> Array:
    """Return the inverse of `get_rgb_to_yuv_matrix`, also 3×4."""
    return np.linalg.inv(np.vstack([get_rgb_to_yuv_matrix(matrix, is_high_depth), [0, 0, 0, 1]]))[:3]


def convert_bit_depth(values: Array, dtype: np.dtype) -> Array:
    """Rescale full-range samples between uint8 and uint16."""
    if values.dtype == dtype:
        return values
    return cv2.convertScaleAbs(values, alpha=1 / 257) if dtype == np.uint8 else np.multiply(values, 257, dtype=dtype)


def quantize_to_uint16(values: Array) -> Array:
    """Map floats in 0..1 to full-range uint16. Other values are clipped, and NaN becomes zero."""
    return np.rint(np.nan_to_num(values).clip(0, 1) * 65535).astype(np.uint16)


def convert_rgb(rgb: Array, source: ColorMetadata, target: ColorMetadata, dtype: np.dtype) -> Array:
    """Convert (height, width, 3) uint8 or uint16 full-range RGB to the color space `target`, and to `dtype`.

    Colors outside the target gamut are clipped. HDR is tone-mapped to SDR; SDR white becomes 203 nits in HDR.
    """
    if source.has_same_rgb_space(target):
        return convert_bit_depth(rgb, dtype)
    transfer = target.transfer if source.is_hdr or target.is_hdr else source.transfer
    # ITU-R BT.2408 maps SDR into HDR through BT.1886, which tone mapping then inverts.
    source_transfer = BT709.transfer if target.is_hdr and not source.is_hdr else source.transfer
    decoding_table = _get_decoding_table(source_transfer, np.iinfo(rgb.dtype).max)
    gamut_matrix = np.linalg.inv(_get_rgb_to_xyz_matrix(target.primaries)) @ _get_rgb_to_xyz_matrix(source.primaries)
    converted, row_count = np.empty(rgb.shape, dtype), max(_PIXELS_PER_STRIP // rgb.shape[1], 1)
    for top in range(0, len(rgb), row_count):
        linear = cv2.transform(cv2.LUT(rgb[top : top + row_count], decoding_table), gamut_matrix)
        if source.is_hdr and not target.is_hdr:
            linear = _tone_map(linear)
        converted[top : top + row_count] = encode_linear_light(linear, transfer, dtype)
    return converted


def encode_linear_light(linear: Array, transfer: str, dtype: np.dtype) -> Array:
    """Apply the curve `transfer` to float32 light, where 1 is reference white. `dtype` is uint8 or uint16."""
    table, peak = _get_encoding_table(transfer, np.dtype(dtype))
    # The table is indexed by the square root, as 16 linear bits would band the shadows.
    root = cv2.sqrt(cv2.threshold(linear, 0, 0, cv2.THRESH_TOZERO)[1])
    return cv2.LUT(cv2.addWeighted(root, 65535 / peak**0.5, root, 0, 0, dtype=cv2.CV_16U), table)


def _tone_map(linear: Array) -> Array:
    """Compress the brightest channel with a Möbius curve above the knee, and scale the others alike to keep hue."""
    red, green, blue = cv2.split(linear)
    excess = cv2.threshold(cv2.max(cv2.max(red, green), blue) - _TONE_MAP_KNEE, 0, 0, cv2.THRESH_TOZERO)[1]
    curvature = 1 / (1 - _TONE_MAP_KNEE) - 1 / (_TONE_MAP_PEAK - _TONE_MAP_KNEE)
    gain = (_TONE_MAP_KNEE + excess / (1 + curvature * excess)) / (_TONE_MAP_KNEE + excess)
    return cv2.multiply(linear, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB))


def _decode_signal(signal: Array, transfer: str) -> Array:
    """Return the display light for `signal` in 0..1, in multiples of reference white."""
    match transfer:
        case "smpte2084":  # the PQ EOTF of ITU-R BT.2100
            power = signal ** (32 / 2523)
            ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
            return ratio ** (8192 / 1305) * 10000 / _REFERENCE_WHITE_NITS
        case "arib-std-b67":  # HLG on a 1,000-nit display, with the system gamma applied to each channel
            scene = np.where(
                signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            )
            return scene**1.2 * 1000 / _REFERENCE_WHITE_NITS
        case "iec61966-2-1":
            return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
        case "linear":
            return signal
    return signal**2.4  # ITU-R BT.1886


@cache
def _get_decoding_table(transfer: str, max_value: int) -> Array:
    return _decode_signal(np.linspace(0, 1, max_value + 1), transfer).astype(np.float32)


@cache
def _get_encoding_table(transfer: str, dtype: np.dtype) -> tuple[Array, float]:
    """Return the code value for each 16-bit square root of light relative to the curve's peak, and that peak."""
    signal = np.linspace(0, 1, 65536)
    light = _decode_signal(signal, transfer)
    table = np.interp(signal**2 * light[-1], light, signal) * np.iinfo(dtype).max
    return table.round().astype(dtype), float(light[-1])


def _get_chromaticities(primaries: str) -> tuple[tuple[float, float], ...]:
    return _WIDE_GAMUT_CHROMATICITIES.get(primaries, _BT709_CHROMATICITIES)


@cache
def _get_rgb_to_xyz_matrix(primaries: str) -> Array:
    *columns, white = ((x / y, 1, (1 - x - y) / y) for x, y in (*_get_chromaticities(primaries), _D65_CHROMATICITY))
    return np.transpose(columns) * np.linalg.solve(np.transpose(columns), white)
