"""Choosing the reader for a file's bytes."""

from PIL import UnidentifiedImageError

from balearn.data.images.opening import open_image
from balearn.data.images.picture import Picture, Remark, with_every_bit
from balearn.data.images.profiles import profile_of
from balearn.data.images.tiff import TIFF_STARTS, open_tiff


def open_picture(data: bytes, obey_tags: bool = True) -> Picture:
    """Call it within `reading`.

    Unless `obey_tags`, it gives the pixels that a model of balearn 0.2 was taught on. That ignored
    colour profiles, and a TIFF's white, sign and unsigned "no data", and knew fewer of its codings.
    """
    picture = data.startswith(TIFF_STARTS) and open_tiff(data, obey_tags)
    if not picture:
        try:
            picture = _from_pillow(data)
        except UnidentifiedImageError:
            if not obey_tags or (rest := _without_png_profile(data)) is None:
                raise
            picture = _from_pillow(rest)
            picture.profile = b""
    if not obey_tags:
        picture.profile = None
    return picture


def _from_pillow(data: bytes) -> Picture:
    image = open_image(data)
    animated = image.format in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False)
    return Picture(with_every_bit(image, data), [Remark.FRAMES] * animated, profile_of(image, data))


def _without_png_profile(data: bytes) -> bytes | None:
    """Pillow refuses a whole PNG if this chunk fails its checksum."""
    if not data.startswith(b"\x89PNG") or (name := data.find(b"iCCP")) < 0:
        return None
    length = int.from_bytes(data[name - 4 : name])
    return data[: name - 4] + data[name + length + 8 :]
