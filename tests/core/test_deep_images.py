import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from cwcn import UserError
from cwcn.core.io.images import (
    ImageFacts,
    choose_white_level,
    decode,
    encode,
    read_image,
    to_display,
    to_rgb,
    white_level_for,
)

COLOUR = np.random.default_rng(0).integers(0, 4096, (20, 30, 3), np.uint16)
GREY, BYTES = COLOUR[..., 0], (COLOUR >> 4).astype(np.uint8)
CELSIUS = np.linspace(20, 30, 600, dtype=np.float32).reshape(20, 30)
TIFFS = {
    "planar": (np.moveaxis(COLOUR, -1, 0), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
    "white is zero": (~GREY, {"photometric": "miniswhite"}, GREY),
    "white is zero, 8 bits": (~BYTES[..., 0], {"photometric": "miniswhite"}, BYTES[..., 0]),
    "alpha of zero": (np.dstack([BYTES, 0 * BYTES[..., 0]]), {"photometric": "rgb"}, BYTES),
    "grey and alpha": (np.dstack([GREY, 0 * GREY]), {"photometric": "minisblack", "extrasamples": [2]}, GREY),
    "big-endian tiles": (GREY, {"byteorder": ">", "tile": (16, 16), "compression": "lzw"}, GREY),
    "float": (CELSIUS, {"compression": "zlib", "predictor": True}, CELSIUS),
    "double": (CELSIUS.astype(float), {"bigtiff": True}, CELSIUS),
    "signed": (GREY.astype(np.int16) - 2000, {}, GREY.astype(np.float32) - 2000),
    "32 bits": (GREY.astype(np.int32) * 100, {}, GREY.astype(np.float32) * 100),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_each_kind_of_tiff_gives_its_values(tmp_path, kind):
    stored, options, expected = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), expected, strict=True)
    np.testing.assert_array_equal(decode(encode(expected), "a")[0], expected, strict=True)


def test_a_thumbnail_is_no_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(GREY)
        file.write(GREY[::4, ::4], subfiletype=1)
    assert np.array_equal(read_image(tmp_path / "a.tif"), GREY)


def test_pil_images_keep_their_values():
    for values in (CELSIUS, GREY.astype(np.int32) * 100 - 5, GREY.astype(np.int32), GREY):
        assert np.array_equal(read_image(Image.fromarray(values)), values)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_colour_is_the_same_by_path_and_through_pil(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    cv2.imwrite(str(path), COLOUR[..., ::-1])
    loaded = Image.open(path)
    loaded.load()
    for image in (path, Image.open(path), Image.open(io.BytesIO(path.read_bytes())), loaded):
        assert np.array_equal(read_image(image), COLOUR)
    loaded.paste((9, 9, 9), (0, 0, 30, 20))
    assert (read_image(loaded) == 9).all()


def test_the_range_of_float_images_is_the_runs():
    level = choose_white_level([ImageFacts.of(CELSIUS), ImageFacts.of(CELSIUS + 10)])
    assert level == [18, 42]
    hot_spot = np.full((20, 30), 30, np.float32)
    hot_spot[:5] = 90
    for picture in (to_rgb(hot_spot, white_level_for(hot_spot, level)), to_display(hot_spot, level)):
        assert picture[[0, -1], 0, 0].tolist() == pytest.approx([255, 127.5], abs=0.5)
    assert ImageFacts.of(CELSIUS + 273).may_exceed(level) and not ImageFacts.of(CELSIUS).may_exceed(level)
    with pytest.raises(UserError, match="outside the range of 18 to 42"):
        white_level_for(CELSIUS + 273, level)
    with pytest.raises(UserError, match="no measured values"):
        white_level_for(CELSIUS * np.nan, level)


@pytest.mark.parametrize("gap", [np.float32("nan"), np.float32("inf"), np.finfo(np.float32).min, np.int16(-32768)])
def test_places_with_no_reading_are_black_and_set_no_range(gap):
    pixels = read_image(np.array([[gap, 10, 20]], gap.dtype))
    level = choose_white_level([ImageFacts.of(pixels)])
    assert level == [9, 21]
    assert to_rgb(pixels, level)[0, :, 0].tolist() == [0, 21.25, 233.75]
