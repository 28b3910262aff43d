import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from cwcn import UserError
from cwcn.core.io.images import ImageFacts, choose_white_level, read_image, to_rgb, white_level_for
from tests.helpers import save_image

GREY = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(m, s) for m in ("L", "RGB", "RGBA", "P") for s in (".png", ".tif", ".bmp")] + [("LA", ".png"), ("L", ".pgm")],
)
def test_every_mode_gives_the_same_pixels(tmp_path, mode, suffix):
    path = tmp_path / f"划痕 é #1{suffix}"
    Image.fromarray(GREY).convert(mode).save(path)
    assert np.array_equal(read_image(path), GREY)
    assert np.array_equal(read_image(Image.open(path)), GREY)


def test_colours_are_rgb_from_files_arrays_and_pil(tmp_path):
    with_alpha = np.dstack([COLOUR, np.full_like(GREY, 255)])
    for image in (save_image(tmp_path / "a.png", with_alpha), with_alpha, Image.fromarray(COLOUR)):
        assert np.array_equal(read_image(image), COLOUR)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_as_viewers_do(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = (
        save_image(tmp_path / f"a{suffix}", GREY, exif=exif, quality=100, lossless=True) if suffix != ".tif" else None
    )
    path = path or save_image(tmp_path / "a.tif", GREY, exif=exif)
    expected = Image.fromarray(GREY)
    expected.getexif()[0x0112] = orientation
    assert np.abs(read_image(path).astype(int) - ImageOps.exif_transpose(expected)).max() <= 2


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(("suffix", "pixels"), [(".png", GREY), (".tif", GREY), (".png", COLOUR), (".tif", COLOUR)])
def test_deep_images_reach_the_model_like_8_bit_ones(tmp_path, bits, suffix, pixels):
    deep = (pixels * ((2**bits - 1) / 255)).round().astype(np.uint16)
    cv2.imwrite(str(tmp_path / f"a{suffix}"), deep if deep.ndim == 2 else deep[..., ::-1])
    read = read_image(tmp_path / f"a{suffix}")
    white = choose_white_level([ImageFacts.of(read)])
    assert white == 2**bits - 1
    np.testing.assert_allclose(to_rgb(read, white), to_rgb(pixels, white), atol=0.2)


def test_the_scale_is_the_runs_and_not_the_images():
    dark = np.full((4, 4), 200, np.uint16)
    assert to_rgb(dark, white_level_for(dark, 4095)).max() == pytest.approx(200 * 255 / 4095)
    with pytest.raises(UserError, match="past the full scale of 4095"):
        white_level_for(dark * 100, 4095)
    with pytest.raises(UserError, match="unclear range"):
        white_level_for(dark, 0)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".webp"])
@pytest.mark.parametrize("kept", [0.0, 0.5, 0.9])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, suffix, kept):
    path = save_image(tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UserError, match=f"cut{suffix}"):
        read_image(path)


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = bytearray(save_image(tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UserError, match="limit"):
        read_image(tmp_path / "a.png")


def test_ambiguous_images_name_the_cause(tmp_path):
    with pytest.raises(UserError, match="float"):
        white_level_for(read_image(GREY / 255), 0)
    pages = io.BytesIO()
    Image.fromarray(GREY).save(pages, "TIFF", save_all=True, append_images=[Image.fromarray(GREY)])
    (tmp_path / "stack.tif").write_bytes(pages.getvalue())
    with pytest.raises(UserError, match="several pages"):
        read_image(tmp_path / "stack.tif")
