"""What a TIFF's tags say of its values and its coding."""

import numpy as np
import pytest
import tifffile

from balearn.data.images.decoding import decode
from balearn.data.scan import scan

RGB = np.random.default_rng(0).integers(1, 255, (4, 6, 3), np.uint8).repeat(8, 0).repeat(8, 1)
RGB[:8, :8], RGB[:8, 8:16] = 0, 255
GREY = RGB[..., 0]
BIG_ENDIAN = {"bigtiff": True, "byteorder": ">"}
PALETTE = np.random.default_rng(1).integers(0, 256, (3, 256)).astype("u2") * 257


@pytest.fixture
def read(tmp_path):
    def run(values, obey_tags=True, **options):
        if values.shape[2:] == (3,):
            options = {"photometric": "rgb"} | options
        tifffile.imwrite(path := tmp_path / "a.tif", values, **options)
        found = scan(tmp_path, [path.name], obey_tags)
        assert not found.unreadable
        shape = (1 if found.grey else 3, *next(iter(found.sizes)))
        return decode(path, shape, found.scale, obey_tags=obey_tags).squeeze(), found

    return run


def no_data(value):
    return {"extratags": [(42113, "s", 0, str(value))]}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("kind", "step"), [("u2", 257), ("u2", 16), ("i2", 3), ("u4", 9), ("f4", 1 / 255), ("f8", 1)]
)
def test_zero_is_white_where_the_file_says_so(read, kind, step, order):
    values = ((255.0 - GREY) * step).astype(kind)
    pixels, found = read(values, photometric="miniswhite", byteorder=order)
    assert (pixels == GREY).all() and "reversed" in found.reading


def test_not_a_number_is_black_even_where_zero_is_white(read):
    values = np.where(GREY == 0, np.nan, 1 - GREY / 255)
    assert (read(values, photometric="miniswhite")[0] == GREY).all()


@pytest.mark.parametrize("picture", [GREY, RGB])
def test_signed_bytes_do_not_wrap(read, picture):
    pixels, found = read((picture.astype(int) - 128).astype("i1"))
    assert (pixels == picture).all() and "signed" in found.reading


@pytest.mark.parametrize("picture", [GREY, RGB])
@pytest.mark.parametrize(("kind", "marker"), [("u2", 65535), ("u4", 2**32 - 1), ("u2", 0)])
def test_no_data_is_black_and_sets_no_scale(read, picture, kind, marker):
    values, expected = picture.astype(kind) * 4 + 20000, picture.copy()
    values[-8:, -8:], expected[-8:, -8:] = marker, 0
    pixels, found = read(values, **no_data(marker))
    assert (pixels == expected).all() and found.scale == (20000, 21020)


def test_in_8_bits_no_data_is_a_whole_pixel(read):
    values = RGB.copy()
    values[-8:, :, 0] = 255
    pixels, found = read(values, **no_data(255))
    values[:8, 8:16] = 0
    assert (pixels == values).all() and found.reading == ["no data"]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (RGB.astype("u2") * 256, no_data(65535)),
        (RGB.astype("u2") * 256, no_data(-9999)),
        (RGB.astype("u2") * 256, no_data(0)),
        (RGB, no_data(0)),
        (GREY, {"photometric": "miniswhite"}),
    ],
)
def test_a_tag_that_changes_no_pixel_leaves_a_study_its_identity(read, values, options):
    pixels, found = read(values, **options)
    assert (pixels == read(values, obey_tags=False, **options)[0]).all() and found.reading == []


@pytest.mark.parametrize("compression", ["webp", "jpeg2000", "jpegxl", "lerc", "png"])
def test_each_compression_is_read(read, compression, capfd):
    assert (read(RGB, compression=compression)[0] == RGB).all()
    clear = np.dstack([RGB, np.where(GREY == 0, 0, 255).astype("u1")])
    assert (read(clear, compression=compression, tile=(16, 16))[0][:8, :8] == 255).all()
    if compression != "webp":
        assert (read(GREY, compression=compression)[0] == GREY).all()
    assert not capfd.readouterr().err


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("values", "options"),
    [
        (RGB, {}),
        (RGB, {"compression": "jpeg"}),
        (RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        (RGB, {"photometric": "cielab"}),
        (GREY, {}),
        (GREY, {"photometric": "miniswhite"}),
        (GREY > 99, {}),
        (GREY > 99, {"photometric": "minisblack"}),
        (GREY, {"photometric": "palette", "colormap": PALETTE}),
        (np.dstack([RGB, GREY // 2]), {"photometric": "separated"}),
        (np.dstack([RGB, GREY // 2]).astype("u2") * 257, {"photometric": "separated"}),
        (np.dstack([RGB, GREY]), {"photometric": "rgb", "extrasamples": [2]}),
    ],
)
def test_a_big_endian_bigtiff_is_read_as_any_other(read, values, options, orientation):
    options = options | {"extratags": [(274, "H", 1, orientation)]}
    usual, big = read(values, **options)[0], read(values, **options, **BIG_ENDIAN)[0]
    assert np.abs(big.astype(int) - usual).max() <= ("compression" in options)
