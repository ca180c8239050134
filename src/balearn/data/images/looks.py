"""What can be learnt of one image file before its collection's size and scale are known."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from balearn.data.images.levels import Levels, released_scale
from balearn.data.images.opening import despite_damage, load_pixels, reading
from balearn.data.images.picture import Planes, Remark, orientation_of
from balearn.data.images.readers import open_picture
from balearn.data.images.transparency import flat_strips, is_light_drawing

_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_CHEAP_SIDE = 128
_BLANK_PACKING = 16  # a blank picture is packed to at least this many pixels a byte
_LOSSY_TINT = 3
_SIDEWAYS = (5, 6, 7, 8)


class Look(NamedTuple):
    """It is kept as JSON."""

    height: int  # upright
    width: int
    remarks: Sequence[str] = ()
    levels: Sequence[float] = ()  # the fields of Levels, if it has more than 8 bits
    released_scale: Sequence[float] = ()


def look_at(path: Path, data: bytes, obey_tags: bool = True) -> Look:
    """Pixels are decoded only if that is cheap, or the file looks cut, blank, deep or cut out."""
    with reading(path):
        picture = open_picture(data, obey_tags)
        if picture.conversion():
            picture.remarks.append(Remark.PROFILE)
        if isinstance(image := picture.body, Planes):
            return _look_at_planes(image, picture.remarks)
        width, height = image.size
        if must_load := width * height <= _CHEAP_SIDE**2 or not _ends_properly(data, image.format):
            load_pixels(image, _CHEAP_SIDE)
        if must_load or image.has_transparency_data or len(data) * _BLANK_PACKING < width * height:
            with despite_damage():  # damage that only this finds is reported when decoding
                load_pixels(image, _CHEAP_SIDE)
                picture.remarks += _remarks_on_pixels(image)
        if image.format in ("TIFF", "HEIF"):  # their readers turn them upright
            return Look(image.height, image.width, picture.remarks)
        # Looking further for a PNG's EXIF would decode the file.
        has_exif = must_load or image.format != "PNG" or "exif" in image.info
        if has_exif and orientation_of(image) in _SIDEWAYS:
            height, width = width, height
        return Look(height, width, picture.remarks)


def is_grey(path: Path, data: bytes, obey_tags: bool = True) -> bool:
    """Whether the picture has no colour, even if it was saved in a colour format."""
    with reading(path):
        if isinstance(image := open_picture(data, obey_tags).body, Planes):
            return bool((image.values == image.values[..., :1]).all() or image.values.shape[2] == 1)
        if image.mode != "P" and Image.getmodebase(image.mode) == "L":
            return True
        load_pixels(image, _CHEAP_SIDE)
        strips = (np.asarray(strip.convert("RGB")) for strip in flat_strips(image))
        if image.format in ("WEBP", "AVIF", "HEIF"):  # their lossy coding tints grey a little
            return all(np.ptp(pixels, axis=-1).max() <= _LOSSY_TINT for pixels in strips)
        return all(map(is_grey_array, strips))


def is_grey_array(pixels: np.ndarray) -> bool:
    return pixels.shape[-1] < 3 or bool((pixels[..., 1:3] == pixels[..., :1]).all())


def _look_at_planes(planes: Planes, remarks: list[Remark]) -> Look:
    height, width = planes.values.shape[:2]
    if planes.orientation in _SIDEWAYS:
        height, width = width, height
    if not planes.is_deep:
        return Look(height, width, remarks + _remarks_on_pixels(planes.image(None)))
    if planes.alpha is not None and is_light_drawing(planes.image(None)):
        return Look(height, width, [*remarks, Remark.ON_BLACK], *_levels(planes))
    return Look(height, width, remarks, *_levels(planes))


def _levels(planes: Planes) -> tuple[Levels, Sequence[float]]:
    return planes.levels(), released_scale(planes.values)


def _remarks_on_pixels(image: Image.Image) -> list[Remark]:
    if is_light_drawing(image):
        return [Remark.ON_BLACK]
    colours = set[object]()
    for strip in flat_strips(image):
        if not (found := strip.getcolors(1)) or len(colours := colours | {found[0][1]}) > 1:
            return []
    return [Remark.BLANK]


def _ends_properly(data: bytes, image_format: str | None) -> bool:
    if image_format == "HEIF":
        return True  # slow to decode, and it has no ending to look for
    return image_format in _ENDINGS and data.endswith(_ENDINGS[image_format])
