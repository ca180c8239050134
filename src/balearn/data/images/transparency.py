"""Laying a picture with transparent parts on a ground that shows it."""

import numpy as np
from PIL import Image

_LIGHT = 230


def flatten(image: Image.Image) -> Image.Image:
    """As 8-bit grey or RGB: on white, or on black if white would hide it."""
    if image.has_transparency_data:
        image = image.convert("RGBA")
        ground = Image.new("RGBA", image.size, "black" if is_light_drawing(image) else "white")
        image = Image.alpha_composite(ground, image)
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def is_light_drawing(image: Image.Image) -> bool:
    """Whether its shape is in its transparency alone, and all that shows is nearly white."""
    if not image.has_transparency_data:
        return False
    pixels = np.asarray(image.convert("RGBA"))
    alpha = pixels[..., 3]
    if alpha.min() > 0 and alpha.max() - alpha.min() < 128:
        return False  # no part is clear enough to be a ground
    return bool(alpha.any() and pixels[alpha > 0, :3].min() >= _LIGHT)


def has_fourth_band(pixels: np.ndarray) -> bool:
    """Whether an array's fourth channel is a measurement, such as infrared, and not a cut-out.

    An array cannot say. A cut-out has opaque pixels, and is mostly opaque or clear.
    """
    if pixels.shape[-1] != 4:
        return False
    opaque, clear = np.mean(pixels[..., 3] == 255), np.mean(pixels[..., 3] == 0)
    return bool(opaque == 0 or opaque + clear < 0.5)
