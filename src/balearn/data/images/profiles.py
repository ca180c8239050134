"""ICC colour profiles: finding a picture's, and converting from it to sRGB."""

import io
import itertools
import struct
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

Conversion = Callable[[Image.Image], Image.Image]
_MODES = {"GRAY": "L", "RGB": "RGB", "CMYK": "CMYK"}
_PROBE = np.array([[*itertools.product(range(0, 256, 15), repeat=3)]], np.uint8)
_ROUNDING = 3  # levels by which makers' sRGB profiles differ
_IN_A_GIF = b"\x21\xff\x0bICCRGBG1012"


class ProfileError(Exception):
    """A profile is damaged, or is for other channels than the picture's."""


def profile_of(image: Image.Image, data: bytes = b"") -> bytes | None:
    """Empty if it cannot be unpacked. Pillow does not look for a BMP's or a GIF's in `data`."""
    if "icc_profile" in image.info:
        profile = image.info["icc_profile"]
        return (profile or None) if isinstance(profile, bytes) else b""
    if image.format == "BMP" and data[14:15] == b"\x7c" and data[70:74] == b"DEBM":
        start, length = struct.unpack_from("<II", data, 126)
        return data[14 + start : 14 + start + length]
    if image.format == "GIF" and _IN_A_GIF in data:
        blocks = io.BytesIO(data.partition(_IN_A_GIF)[2])
        return b"".join(iter(lambda: blocks.read(int.from_bytes(blocks.read(1))), b""))
    return None


@lru_cache(maxsize=32)
def to_srgb(profile: bytes, colour_space: str) -> Conversion | None:
    """For a picture with no transparency. None if its values are sRGB's already."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        space = source.profile.xcolor_space.strip()
        if space == "Lab":  # Pillow converts such a picture by itself
            return None
        transform = ImageCms.buildTransform(
            source,
            ImageCms.createProfile("sRGB"),
            _MODES[space],
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            # Grey is optimised too coarsely in the shadows, and only needs 256 values.
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION
            | (ImageCms.Flags.NOOPTIMIZE if space == "GRAY" else ImageCms.Flags.NONE),
        )
    except (OSError, ValueError, KeyError, ImageCms.PyCMSError) as error:
        raise ProfileError from error
    convert = _by_table(transform) if space == "GRAY" else transform.apply
    if space != "CMYK":
        probe = Image.fromarray(_PROBE).convert(_MODES[space])
        if np.abs(np.asarray(convert(probe), int) - np.asarray(probe)).max() <= _ROUNDING:
            return None
    if space != colour_space:
        raise ProfileError
    return convert


def _by_table(transform: ImageCms.ImageCmsTransform) -> Conversion:
    ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
    table = list(transform.apply(ramp).convert("L").tobytes())
    return lambda image: image.convert("L").point(table)
