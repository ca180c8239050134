"""Colour profiles. Each is written here, and each expected colour comes from its definition."""

import struct
from itertools import product

import numpy as np
import pillow_heif
import pytest
import tifffile
from imagecodecs import cms_profile
from PIL import Image, ImageCms

from balearn.data.images.decoding import decode
from balearn.data.scan import scan

BLOCKS = np.random.default_rng(0).integers(40, 216, (2, 3, 3), np.uint8)
COLOUR = Image.fromarray(BLOCKS.repeat(16, 0).repeat(16, 1))
GREY = COLOUR.convert("L")
ADOBE, LINEAR_GREY = cms_profile("adobergb"), cms_profile("gray", gamma=1.0)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ADOBE_TO_SRGB = np.array([[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]])


def srgb_of(linear):
    linear = linear.clip(0, 1)
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


FROM_ADOBE = srgb_of((BLOCKS / 255) ** (563 / 256) @ ADOBE_TO_SRGB.T)


def inks_that_are_all_grey():
    """A printer's profile in which any ink darkens the paper, and none has a colour."""
    ramps = bytes(range(256))
    corners = b"".join(
        bytes([255 * (not any(inks)), 128, 128]) for inks in product((0, 1), repeat=4)
    )
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    table = b"mft1\0\0\0\0\4\3\2\0" + identity + ramps * 4 + corners + ramps * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def read(path):
    found = scan(path.parent, [path.name])
    assert not found.unreadable
    return decode(path, (3, 32, 48), found.scale)[8::16, 8::16].astype(int), found


def by_pillow(image=COLOUR, **options):
    return lambda path, profile: image.save(path, icc_profile=profile, **options)


def by_tifffile(values, **options):
    return lambda path, profile: tifffile.imwrite(path, values, iccprofile=profile, **options)


def heic(path, profile):
    pillow_heif.from_pillow(COLOUR).save(path, icc_profile=profile, quality=-1, chroma=444)


def bmp(path, profile):
    pixels = np.asarray(COLOUR)[::-1, :, ::-1].tobytes()
    fields = 124, 48, 32, 1, 24, b"DEBM", 124 + len(pixels), len(profile)
    header = struct.pack("<IiiHH40x4s52xII4x", *fields)
    path.write_bytes(b"BM" + struct.pack("<8xI", 138) + header + pixels + profile)


def gif(path, profile):
    COLOUR.quantize().save(path)
    parts = [profile[start : start + 255] for start in range(0, len(profile), 255)]
    block = b"!\xff\x0bICCRGBG1012" + b"".join(bytes([len(p)]) + p for p in parts) + b"\0"
    path.write_bytes(path.read_bytes()[:-1] + block + b";")


WRITERS = {
    "a.jpg": by_pillow(quality=100, subsampling=0),
    "a.png": by_pillow(),
    "alpha.png": by_pillow(COLOUR.convert("RGBA")),
    "palette.png": by_pillow(COLOUR.quantize()),
    "a.webp": by_pillow(lossless=True),
    "a.avif": by_pillow(quality=100, subsampling="4:4:4"),
    "a.tif": by_pillow(),
    "deep.tif": by_tifffile(np.asarray(COLOUR, "u2") * 257),
    "png.tif": by_tifffile(np.asarray(COLOUR), compression="png"),
    "a.heic": heic,
    "a.bmp": bmp,
    "a.gif": gif,
}


@pytest.mark.parametrize("name", WRITERS)
def test_adobe_rgb_is_converted_in_every_format(tmp_path, name):
    WRITERS[name](tmp_path / name, ADOBE)
    pixels, found = read(tmp_path / name)
    assert np.abs(FROM_ADOBE - BLOCKS).max() > 20
    assert np.abs(pixels - FROM_ADOBE).max() < (5 if name[2:] in ("jpg", "avif", "heic") else 2)
    assert found.reading == ["profile"] and "Converted 1 image to sRGB" in found.notices[-1]


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "png.tif"])
@pytest.mark.parametrize("profile", [SRGB, ADOBE[:200]], ids=["sRGB", "cut short"])
def test_srgb_changes_nothing_and_a_damaged_profile_is_named(tmp_path, name, profile):
    WRITERS[name](path := tmp_path / name, profile)
    found, shape = read(path)[1], (3, 11, 13)
    as_stored = decode(path, shape, found.scale, obey_tags=False)
    assert (decode(path, shape, found.scale) == as_stored).all() and found.reading == []
    assert ("profile is damaged" in " ".join(found.notices)) == (profile != SRGB)


def test_a_png_whose_profile_fails_its_checksum_keeps_its_picture(tmp_path):
    COLOUR.save(path := tmp_path / "a.png", icc_profile=ADOBE)
    data = bytearray(path.read_bytes())
    data[data.index(b"iCCP") + 50] ^= 1
    path.write_bytes(data)
    pixels, found = read(path)
    assert (pixels == BLOCKS).all() and "profile is damaged" in found.notices[0]


def test_a_profile_for_other_channels_is_named(tmp_path):
    COLOUR.save(path := tmp_path / "a.png", icc_profile=inks_that_are_all_grey())
    pixels, found = read(path)
    assert (pixels == BLOCKS).all() and "does not fit" in found.notices[0]


@pytest.mark.parametrize(
    "image", [GREY, GREY.convert("LA"), Image.fromarray(np.asarray(GREY, "u2") * 257)]
)
def test_a_grey_profile_is_applied(tmp_path, image):
    image.save(tmp_path / "a.png", icc_profile=LINEAR_GREY)
    pixels, found = read(tmp_path / "a.png")
    expected = srgb_of(np.asarray(GREY)[8::16, 8::16, None] / 255)
    assert np.abs(pixels - expected).max() <= 1 and found.grey


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_a_cmyk_profile_is_applied(tmp_path, name):
    inks = Image.new("CMYK", (48, 32))
    inks.paste((255, 0, 0, 0), (0, 0, 48, 16))
    inks.save(tmp_path / name, icc_profile=inks_that_are_all_grey())
    pixels = read(tmp_path / name)[0]
    assert pixels[0].max() <= 2 and pixels[1].min() >= 253


def test_a_heics_embedded_preview_is_not_taken_for_the_picture(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    picture = pillow_heif.from_pillow(Image.fromarray(noise))
    picture.save(tmp_path / "a.heic")
    picture.info["thumbnails"] = [64]
    picture.save(tmp_path / "b.heic")
    plain, with_preview = (decode(tmp_path / name, (3, 32, 32)) for name in ("a.heic", "b.heic"))
    assert (plain == with_preview).all()
