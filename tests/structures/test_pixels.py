import numpy as np
import pytest

from vidsal_cli.structures.color import BT709, ColorMetadata
from vidsal_cli.structures.pixels import UINT8, UINT16, Pixels, get_chroma_size


@pytest.mark.parametrize(("matrix", "red"), [("bt709", (63, 102, 240)), ("smpte170m", (81, 90, 240))])
def test_rgb_matches_standard_red(matrix, red):
    planes = tuple(np.full((length, length), value, np.uint8) for length, value in zip((2, 1, 1), red, strict=True))
    assert Pixels(planes, ColorMetadata(matrix)).rgb[0, 0].tolist() == pytest.approx((255, 0, 0), abs=1.5)


@pytest.mark.parametrize("seed", range(20))
def test_blend_color_interpolates_and_keeps_zero_opacity_pixels(seed):
    rng = np.random.default_rng(seed)
    width, height = (int(length) for length in rng.integers(1, 40, 2))
    opacity = rng.integers(0, 256, (height, width), np.uint8)
    opacity[: rng.integers(height)] = opacity[:, : rng.integers(width)] = 0
    rgb, weight = rng.integers(0, 256, (height, width, 3), np.uint8), opacity[..., None] / 255
    assert (
        np.abs(Pixels((rgb,)).blend_color((9, 200, 77), opacity).rgb - (rgb + weight * ((9, 200, 77) - rgb))).max() <= 1
    )
    chroma = np.full(get_chroma_size((width, height))[::-1], 90, np.uint8)
    luma = Pixels((rgb[..., 0].copy(), chroma, chroma)).blend_color((255, 255, 255), opacity).planes[0]
    assert np.array_equal(luma[opacity == 0], rgb[..., 0][opacity == 0])
    assert np.abs(luma - (rgb[..., 0] + weight[..., 0] * (235.0 - rgb[..., 0]))).max() <= 1


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("to_yuv", [False, True])
def test_resize_methods_return_requested_size_with_consistent_planes(seed, to_yuv):
    rng = np.random.default_rng(seed)
    source_size, size = (tuple(rng.integers(1, 60, 2).tolist()) for _ in range(2))
    white = Pixels((np.full((*source_size[::-1], 3), 255, np.uint8),)).convert(BT709, (UINT8, UINT16)[seed % 2], to_yuv)
    padded, covered = white.resize_with_padding(size), white.resize_to_cover(size)
    for actual in (padded, covered):
        expected_sizes = [size, get_chroma_size(size), get_chroma_size(size)] if to_yuv else [size]
        assert [plane.shape[1::-1] for plane in actual.planes] == expected_sizes
    assert covered.rgb.min() == 255
    is_content, scale = padded.rgb[..., 0] == 255, min(np.divide(size, source_size))
    content_size = is_content.any(0).sum(), is_content.any(1).sum()
    assert content_size == pytest.approx(np.multiply(source_size, scale), abs=max(scale, 1) + 0.5)
