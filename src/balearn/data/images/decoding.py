"""Decoding an image file, however it was saved, to 8-bit pixels of a given size."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from balearn.base.errors import InputError
from balearn.data.images.levels import Scale
from balearn.data.images.opening import despite_damage, hash_of, load_pixels, read_file, reading
from balearn.data.images.picture import Planes
from balearn.data.images.profiles import Conversion
from balearn.data.images.readers import open_picture
from balearn.data.images.transparency import flatten, has_fourth_band

# Count up when a file would give other pixels or facts, so that no cache serves the old ones.
REVISION = 3
Shape = tuple[int, int, int]  # channels, height, width


def decode(
    path: Path,
    shape: Shape,
    scale: Scale | None = None,
    content: str | None = None,
    obey_tags: bool = True,
) -> np.ndarray:
    """The whole picture, upright, in sRGB and of `shape`: uint8 [height, width, channels].

    `scale` is that of its collection. `content` is the hash that the file is known by.
    """
    data, _ = read_file(path)
    if content is not None and hash_of(data) != content:
        raise InputError(f"{path} changed while the images were being read: run the command again")
    with reading(path):
        picture = open_picture(data, obey_tags)
        if isinstance(image := picture.body, Planes):
            return fit(image.image(scale), shape, picture.conversion())
        load_pixels(image, 2 * max(shape[1:]))  # first, since damaged pixels must be reported
        with despite_damage():  # and damaged metadata need not
            ImageOps.exif_transpose(image, in_place=True)
        return fit(image, shape, picture.conversion())


def resize(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    """Bring uint8 [height, width, channels] to `shape`, as `decode` does for a file."""
    channels, height, width = shape
    if has_fourth_band(pixels):
        pixels = pixels[..., :3]
    if pixels.shape == (height, width, channels):
        return pixels
    return fit(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), shape)


def fit(image: Image.Image, shape: Shape, to_srgb: Conversion | None = None) -> np.ndarray:
    """Colours are converted last, when there are few pixels."""
    channels, height, width = shape
    if not (to_srgb and image.mode == "CMYK"):
        image = flatten(image)
    image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    if to_srgb:
        image = to_srgb(image)
    return np.array(image.convert("L" if channels == 1 else "RGB")).reshape(height, width, channels)
