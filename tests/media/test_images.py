from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps

from tests.helpers import compute_mean_difference, read_small_frames, run_ffmpeg
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.limits import FrameTooLargeError
from vidsal_cli.media.images import read_image

ORANGE = (200, 100, 50)
P3_RED, P3_RED_IN_SRGB = (212, 55, 46), (231, 29, 32)


def make_display_p3_profile():
    """Replace the D50-adapted colorants of Little CMS's sRGB profile by those of Display P3."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    colorants = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in colorants.items():
        entry = profile.index(tag)
        offset = int.from_bytes(profile[entry + 4 : entry + 8]) + 8
        profile[offset : offset + 12] = np.rint(np.multiply(xyz, 65536)).astype(">i4").tobytes()
    return bytes(profile)


def save_image(image, name, **options):
    pillow_heif.register_heif_opener()
    image.save(name, **options)
    return Path(name)


def encode_with_ffmpeg(name, samples, source_format, *options):
    """`samples` are the raw bytes of a 16×16 image."""
    Path("raw").write_bytes(samples.tobytes())
    return Path(run_ffmpeg("-f", "rawvideo", "-pix_fmt", source_format, "-s", "16x16", "-i", "raw", *options, name))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.jpg", "L"),
        ("a.png", "P"),
        ("a.png", "1"),
        ("a.png", "LA"),
        ("a.bmp", "RGB"),
        ("a.tif", "RGB"),
        ("a.tif", "CMYK"),
        ("a.webp", "RGBA"),
        ("a.avif", "RGB"),
        ("a.heic", "RGB"),
    ],
)
def test_read_image_decodes_format_and_mode(name, mode):
    image = Image.fromarray(read_small_frames(1)[0]).convert(mode)
    rgb, alpha = read_image(save_image(image, name, **({} if name == "a.tif" else {"quality": 95})))
    assert compute_mean_difference(rgb, image.convert("RGB")) < 4
    assert (rgb.flags.writeable, alpha) == (True, None)


def test_read_image_identifies_format_by_content():
    path = save_image(Image.new("RGB", (64, 64), ORANGE), "a.heic").rename("a.jpg")
    assert read_image(path)[0][8, 8].tolist() == pytest.approx(ORANGE, abs=3)


def test_read_image_returns_primary_heic_image_not_thumbnail():
    expected = read_small_frames(1)[0]
    path = save_image(Image.fromarray(expected), "a.heic", quality=95, tile_size=64, thumbnails=[32])
    assert compute_mean_difference(read_image(path)[0], expected) < 4


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
@pytest.mark.parametrize("is_gray", [False, True])
def test_read_image_reduces_16_bits_to_8(name, is_gray):
    expected = read_small_frames(1)[0]
    expected = expected[..., [1, 1, 1]] if is_gray else expected
    cv2.imwrite(name, (expected[..., 0] if is_gray else expected[..., ::-1]).astype(np.uint16) * 257)
    np.testing.assert_array_equal(read_image(Path(name))[0], expected)


@pytest.mark.parametrize("color", [ORANGE, (90,)])
def test_read_image_scales_float_tiff(color):
    cv2.imwrite(
        "a.tif", np.full((16, 16, len(color)), color[::-1], np.float32) / 255, [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    )
    assert read_image(Path("a.tif"))[0][8, 8].tolist() == list(color * (3 // len(color)))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.avif", "a.heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_applies_exif_orientation_once(name, orientation):
    image = Image.fromarray(read_small_frames(1)[0])
    image.getexif()[0x0112] = orientation
    expected = ImageOps.exif_transpose(image)
    path = save_image(image, name, exif=image.getexif().tobytes(), **({} if name == "a.tif" else {"quality": 95}))
    assert compute_mean_difference(read_image(path)[0], expected) < 5


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.tif", "RGBA"), ("a.tif", "LA"), ("a.png", "LA"), ("a.avif", "RGBA"), ("a.heic", "RGBA"), ("a.webp", "RGBA")],
)
def test_read_image_returns_straight_alpha(name, mode):
    image = Image.new("RGBA", (64, 64), (*ORANGE, 128)).convert(mode)
    rgb, alpha = read_image(save_image(image, name))
    assert [*rgb[8, 8].tolist(), int(alpha[8, 8])] == pytest.approx(image.convert("RGBA").getpixel((8, 8)), abs=3)


@pytest.mark.parametrize("values", [np.uint8([[7, 9]]), np.uint16([[7, 9]]), np.uint8([[[7, 7, 7], [9, 9, 9]]])])
def test_read_image_applies_png_transparent_color(values):
    path = save_image(Image.fromarray(values), "a.png", transparency=7 if values.ndim == 2 else (7, 7, 7))
    assert read_image(path)[1].tolist() == [[0, 255]]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif", "a.heic"])
def test_read_image_converts_icc_profile_to_srgb(name):
    options = {} if name == "a.tif" else {"quality": 100}
    path = save_image(Image.new("RGB", (64, 64), P3_RED), name, icc_profile=make_display_p3_profile(), **options)
    assert read_image(path)[0][8, 8].tolist() == pytest.approx(P3_RED_IN_SRGB, abs=3)


@pytest.mark.parametrize("name", ["a.png", "a.avif"])
def test_read_image_converts_tagged_primaries_to_srgb(name):
    tags = "setparams=color_primaries=smpte432:color_trc=iec61966-2-1"
    path = encode_with_ffmpeg(name, np.full((16, 16, 3), P3_RED, np.uint8), "rgb24", "-vf", tags)
    assert read_image(path)[0][8, 8].tolist() == pytest.approx(P3_RED_IN_SRGB, abs=3)


def test_read_image_ignores_invalid_icc_profile():
    path = save_image(Image.new("RGB", (4, 4), ORANGE), "a.png", icc_profile=b"not a profile")
    assert tuple(read_image(path)[0][0, 0]) == ORANGE


@pytest.mark.parametrize("precision", ["half", "float"])
def test_read_image_converts_premultiplied_linear_exr_to_srgb(precision):
    green_blue_red_alpha = np.float32([0.127, 0.032, 0.578, 1]).repeat(256) * np.float32(0.5)
    options = ("-vf", "setparams=alpha_mode=premultiplied", "-format", precision)
    rgb, alpha = read_image(encode_with_ffmpeg("a.exr", green_blue_red_alpha, "gbrapf32le", *options))
    assert [*rgb[8, 8].tolist(), int(alpha[8, 8])] == pytest.approx([*ORANGE, 128], abs=1)


def test_read_image_decodes_half_float_tiff():
    sample_bits = np.full((16, 16, 3), np.divide(ORANGE, 255), np.float16).view(np.uint16)
    cv2.imwrite("a.tif", sample_bits[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    as_integers, as_floats = (np.full(3, sample_format, "<u2").tobytes() for sample_format in (1, 3))
    Path("a.tif").write_bytes(Path("a.tif").read_bytes().replace(as_integers, as_floats))
    assert tuple(read_image(Path("a.tif"))[0][8, 8]) == ORANGE


def test_read_image_decodes_gray_exr():
    path = encode_with_ffmpeg("a.exr", np.full(256, 0.578, np.float32), "grayf32le")
    assert read_image(path)[0][8, 8].tolist() == [200] * 3


@pytest.mark.parametrize("pixel_format", ["gbrp10le", "gbrp12be", "rgb48be", "rgb24"])
def test_read_image_decodes_dpx(pixel_format):
    samples = np.full((16, 16, 3), ORANGE, np.uint16) * 257
    rgb, alpha = read_image(encode_with_ffmpeg("a.dpx", samples, "rgb48le", "-pix_fmt", pixel_format))
    assert (rgb[8, 8].tolist(), alpha) == (pytest.approx(ORANGE, abs=1), None)


def test_read_image_decodes_16_bit_gray_tiff_with_alpha():
    rgb, alpha = read_image(encode_with_ffmpeg("a.tif", np.full((16, 16, 2), (90, 128), np.uint16) * 257, "ya16le"))
    assert [*rgb[8, 8].tolist(), int(alpha[8, 8])] == [90, 90, 90, 128]


@pytest.mark.parametrize("length", [9000, 12000, 20000])
def test_read_image_rejects_oversized_header(length):
    buffer = BytesIO()
    Image.new("RGB", (4, 4)).save(buffer, "BMP")
    Path("a.bmp").write_bytes(buffer.getvalue()[:18] + length.to_bytes(4, "little") * 2 + buffer.getvalue()[26:])
    with pytest.raises(FrameTooLargeError):
        read_image(Path("a.bmp"))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.tif", "a.webp", "a.avif", "a.heic", "a.exr", "a.dpx"])
def test_read_image_raises_vidsal_error_for_truncated_file(name):
    image = Image.fromarray(read_small_frames(1)[0])
    is_deep = name in ("a.exr", "a.dpx")
    path = Path(run_ffmpeg("-i", save_image(image, "b.png"), name)) if is_deep else save_image(image, name)
    content = path.read_bytes()
    for length in (0, 5, 40, *np.random.default_rng(0).integers(len(content) * 9 // 10, size=6)):
        path.write_bytes(content[:length])
        with pytest.raises(VidsalError, match=name):
            read_image(path)


def test_read_image_inverts_16_bit_white_is_zero_tiff():
    Image.fromarray(np.full((4, 4), 55 * 257, np.uint16)).save("a.tif", tiffinfo={262: 0})
    assert np.unique(read_image(Path("a.tif"))[0]).tolist() == [200]


def test_read_image_reads_unsigned_32_bit_tiff():
    Image.fromarray(np.full((4, 4), 0xC8C8C8C8, np.uint32).view(np.int32)).save("a.tif")
    signed, unsigned = (bytes.fromhex(f"53010300010000000{sample_format}00") for sample_format in (2, 1))
    Path("a.tif").write_bytes(Path("a.tif").read_bytes().replace(signed, unsigned))
    assert np.unique(read_image(Path("a.tif"))[0]).tolist() == [200]


def test_read_image_ignores_exif_bit_depth_of_png():
    exif = Image.Exif()
    exif[258] = 8
    Image.fromarray(np.full((4, 4), 200 * 257, np.uint16)).save("a.png", exif=exif)
    assert np.unique(read_image(Path("a.png"))[0]).tolist() == [200]
