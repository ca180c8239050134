"""Laying a picture with transparent parts on a ground that shows it."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

_LIGHT = 230
_STRIP_PIXELS = 2**22


def flatten(image: Image.Image) -> Image.Image:
    """As 8-bit grey or RGB: on white, or on black if white would hide it."""
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB") else image.convert("RGB")
    flat, top = Image.new("RGB", image.size), 0
    for strip in flat_strips(image):
        flat.paste(strip, (0, top))
        top += strip.height
    return flat


def flat_strips(image: Image.Image) -> Iterator[Image.Image]:
    """What `flatten` gives, from the top down, so that a huge picture is not copied whole."""
    ground = "black" if is_light_drawing(image) else "white"
    for strip in _strips(image):
        if image.has_transparency_data:
            below = Image.new("RGBA", strip.size, ground)
            yield Image.alpha_composite(below, strip.convert("RGBA")).convert("RGB")
        else:
            yield flatten(strip)


def is_light_drawing(image: Image.Image) -> bool:
    """Whether its shape is in its transparency alone, and all that shows is nearly white."""
    if not image.has_transparency_data:
        return False
    clearest, densest = 255, 0
    for strip in _strips(image):
        pixels = np.asarray(strip.convert("RGBA"))
        alpha = pixels[..., 3]
        if ((pixels[..., :3] < _LIGHT) & (alpha > 0)[..., None]).any():
            return False
        clearest, densest = min(clearest, int(alpha.min())), max(densest, int(alpha.max()))
    has_a_ground = clearest == 0 or densest - clearest >= 128
    return has_a_ground and densest > 0


def _strips(image: Image.Image) -> Iterator[Image.Image]:
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def has_fourth_band(pixels: np.ndarray) -> bool:
    """Whether an array's fourth channel is a measurement, such as infrared, and not a cut-out.

    An array cannot say. A cut-out has opaque pixels, and is mostly opaque or clear.
    """
    if pixels.shape[-1] != 4:
        return False
    opaque, clear = np.mean(pixels[..., 3] == 255), np.mean(pixels[..., 3] == 0)
    return bool(opaque == 0 or opaque + clear < 0.5)
