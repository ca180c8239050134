"""Decoding an image file, however it was saved, to 8-bit pixels of a given size."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from balearn.base.errors import InputError
from balearn.data.images.levels import Scale
from balearn.data.images.opening import hash_of, read_file, reading
from balearn.data.images.picture import Planes, open_picture
from balearn.data.images.transparency import flatten, has_fourth_band

# Count up when a file would give other pixels or facts, so that no cache serves the old ones.
REVISION = 2
Shape = tuple[int, int, int]  # channels, height, width


def decode(
    path: Path, shape: Shape, scale: Scale | None = None, content: str | None = None
) -> np.ndarray:
    """The whole picture, upright and stretched to `shape`: uint8 [height, width, channels].

    `scale` is that of its collection. `content` is the hash that the file is known by.
    """
    data, _ = read_file(path)
    if content is not None and hash_of(data) != content:
        raise InputError(f"{path} changed while the images were being read: run the command again")
    with reading(path):
        if isinstance(image := open_picture(data).body, Planes):
            return _fit(flatten(image.image(scale)), shape)
        image.draft(None, (2 * max(shape[1:]),) * 2)  # JPEG then decodes at down to 1/8 scale
        image.load()  # first, since damaged pixels must be reported and damaged metadata need not
        with suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
        return _fit(flatten(image), shape)


def resize(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    """Bring uint8 [height, width, channels] to `shape`, as `decode` does for a file."""
    channels, height, width = shape
    if has_fourth_band(pixels):
        pixels = pixels[..., :3]
    if pixels.shape == (height, width, channels):
        return pixels
    return _fit(flatten(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)), shape)


def _fit(image: Image.Image, shape: Shape) -> np.ndarray:
    channels, height, width = shape
    image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.array(image.convert("L" if channels == 1 else "RGB")).reshape(height, width, channels)
