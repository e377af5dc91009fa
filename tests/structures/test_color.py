import numpy as np
import pytest

from vidsal_cli.structures.color import BT709, SRGB, ColorMetadata, convert_rgb
from vidsal_cli.structures.pixels import UINT8, UINT16

PQ, HLG = (ColorMetadata("bt2020nc", "bt2020", transfer) for transfer in ("smpte2084", "arib-std-b67"))


@pytest.mark.parametrize(("tags", "expected"), [(PQ, 0.58), (HLG, 0.75)])
def test_convert_rgb_maps_sdr_white_to_bt2408_reference_level(tags, expected):
    actual = convert_rgb(np.full((1, 1, 3), 255, np.uint8), SRGB, tags, UINT16) / 65535
    assert actual.ravel() == pytest.approx([expected] * 3, abs=0.002)


@pytest.mark.parametrize("tags", [PQ, HLG, ColorMetadata(primaries="smpte432")])
def test_convert_rgb_round_trips_colors_below_tone_mapping_knee(tags):
    expected = np.random.default_rng(0).integers(20, 190, (300, 200, 3), np.uint8)
    actual = convert_rgb(convert_rgb(expected, BT709, tags, UINT16), tags, BT709, UINT8)
    assert np.abs(actual.astype(int) - expected).max() <= 1


def test_tone_mapping_is_monotonic_and_keeps_highlight_detail():
    ramp = np.arange(65536, dtype=np.uint16)[None, :, None].repeat(3, 2)
    actual = convert_rgb(ramp, PQ, BT709, UINT8)[0, :, 1].astype(int)
    assert (actual[0], np.diff(actual).min(), actual[-1]) == (0, 0, 255)
    reference_white, thousand_nits = actual[round(0.58 * 65535)], actual[round(0.75 * 65535)]
    assert reference_white + 15 < thousand_nits < 255
