from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.media.masks import read_gray_image, read_mask, read_soft_mask

IDS = np.zeros((48, 64), np.uint8)
IDS[8:30, 6:24], IDS[20:42, 36:58] = 1, 2
EXPECTED = IDS > 0
BINARY = EXPECTED * np.uint8(255)
ANTIALIASED = cv2.blur(BINARY, (3, 1))
LABEL_COLORS = [(0, 0, 0), (128, 0, 0), (0, 128, 0)]


def map_ids(values, dtype=np.uint8):
    return Image.fromarray(np.array(values, dtype)[IDS])


def make_palette_image(indices, colors, **info):
    image = Image.fromarray(indices)
    image.putpalette(np.ravel(colors).tolist())
    image.info.update(info)
    return image


def make_void_image(void_color):
    indices = IDS.copy()
    indices[:4] = 255
    return make_palette_image(indices, [*LABEL_COLORS, *[void_color] * 253])


def save_image(image, name="mask.png"):
    image.save(name)
    return Path(name)


ENCODINGS = {
    "binary.png": Image.fromarray(BINARY),
    "one_bit.png": Image.fromarray(EXPECTED),
    "zero_one.png": map_ids([0, 1, 1]),
    "zero_one_rgb.bmp": map_ids([(0, 0, 0), (1, 1, 1), (1, 1, 1)]),
    "ids.png": map_ids([0, 1, 2]),
    "label_luma.png": map_ids([0, 38, 75]),
    "limited_range.png": map_ids([16, 235, 235]),
    "16_bit.png": map_ids([0, 65535, 65535], np.uint16),
    "16_bit_ids.png": map_ids([0, 1, 2001], np.uint16),
    "16_bit_antialiased.png": Image.fromarray(ANTIALIASED * np.uint16(257)),
    "32_bit_ids.tif": map_ids([-1, 1, 2], np.int32),
    "float.tif": map_ids([0, 1, 1], np.float32),
    "palette.png": make_palette_image(IDS, LABEL_COLORS),
    "palette_void_voc.png": make_void_image((224, 224, 192)),
    "palette_void_davis.png": make_void_image((255, 255, 255)),
    "palette_reordered.png": make_palette_image(2 - IDS, LABEL_COLORS[::-1]),
    "palette_without_black.png": make_palette_image(IDS, [(68, 1, 84), (33, 145, 140), (253, 231, 37)]),
    "palette_all_black.png": make_palette_image(IDS, [(0, 0, 0)] * 3),
    "palette_white_first.png": make_palette_image(1 - BINARY // 255, [(255, 255, 255), (0, 0, 0)]),
    "palette_gray_ramp.png": Image.fromarray(ANTIALIASED).convert("P"),
    "palette_transparent.png": make_palette_image(IDS, [(9, 9, 9)] * 3, transparency=0),
    "colors.png": map_ids([(0, 0, 0), (0, 0, 128), (255, 0, 0)]),
    "color_ids.png": map_ids([(0, 0, 0), (1, 0, 0), (2, 0, 0)]),
    "alpha_on_black.png": map_ids([(0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 0, 255)]),
    "alpha_on_white.png": map_ids([(255, 0), (255, 255), (255, 255)]),
    "opaque_alpha.png": map_ids([(0, 255), (255, 255), (255, 255)]),
    "antialiased.png": Image.fromarray(ANTIALIASED),
    "compressed.jpg": Image.fromarray(BINARY),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_read_mask_decodes_encoding(name):
    actual = read_mask([save_image(ENCODINGS[name], name)])
    assert actual.dtype == bool
    np.testing.assert_array_equal(actual, EXPECTED)


@pytest.mark.parametrize("value", [1, 255, 65535])
def test_read_mask_decodes_16_bit_colors(value):
    cv2.imwrite("mask.png", np.dstack([EXPECTED * np.uint16(value)] * 3))
    np.testing.assert_array_equal(read_mask([Path("mask.png")]), EXPECTED)


def test_read_mask_decodes_compressed_colors():
    assert (read_mask([save_image(map_ids(LABEL_COLORS), "mask.jpg")]) != EXPECTED).mean() < 0.02


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_read_mask_accepts_empty_and_full_masks(mode, value):
    image = Image.new("L", (8, 8), value).convert(mode)
    assert (read_soft_mask([save_image(image)]) == value).all()


AMBIGUOUS_ENCODINGS = {
    "graded.png": map_ids([0, 85, 255]),
    "ids_or_void.png": map_ids([0, 1, 255]),
    "no_zero.png": map_ids([2, 1, 3]),
    "ids.jpg": map_ids([0, 1, 2]),
    "faint.png": Image.fromarray(cv2.GaussianBlur(BINARY // 3, (0, 0), 3)),
    "no_black.png": map_ids([(255, 255, 255), (255, 0, 0), (0, 255, 0)]),
    "two_masks.png": map_ids([(0, 255), (255, 255), (0, 0)]),
    "zero_alpha.png": map_ids([(0, 0), (255, 0), (255, 0)]),
}


@pytest.mark.parametrize("name", AMBIGUOUS_ENCODINGS)
def test_read_mask_names_file_with_ambiguous_encoding(name):
    with pytest.raises(VidsalError, match=f"{name}: ambiguous mask"):
        read_mask([save_image(AMBIGUOUS_ENCODINGS[name], name)])


def test_read_soft_mask_keeps_fractional_alpha_in_union():
    matte = cv2.GaussianBlur((IDS == 1) * np.uint8(255), (0, 0), 2)
    paths = [save_image(Image.fromarray(matte), "1.png"), save_image(map_ids([0, 0, 2]), "2.png")]
    np.testing.assert_array_equal(read_soft_mask(paths), np.where(IDS == 2, 255, matte))


def test_read_mask_rejects_different_sizes():
    paths = [save_image(Image.fromarray(BINARY), "1.png"), save_image(Image.fromarray(BINARY[:10]), "2.png")]
    with pytest.raises(VidsalError, match=r"2.png is 64×10, but 1.png.* is 64×48"):
        read_mask(paths)


@pytest.mark.parametrize("length", [0, 20, 70])
def test_read_mask_rejects_truncated_file(length):
    path = save_image(Image.fromarray(ANTIALIASED))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(VidsalError, match=r"mask.png: corrupt"):
        read_mask([path])


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
def test_read_gray_image_keeps_low_levels(dtype, scale):
    np.testing.assert_array_equal(read_gray_image(save_image(Image.fromarray(IDS * dtype(scale)))), IDS)
