"""The first picture in a file, with every bit and channel that Pillow alone would lose."""

import io
import math
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from balearn.data.images.levels import SIXTEEN_BITS, Levels, Scale, common_scale, to_uint8
from balearn.data.images.opening import check_pixels, open_image

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY, _RGB = 1, 2  # TIFF's photometric interpretations
_ALPHAS = (1, 2, 999)  # its kinds of extra sample that are transparency
_NO_DATA = 42113  # GDAL's tag


class Remark(StrEnum):
    """What there is to say of how a file was read."""

    CHANNELS = "channels"  # not saved as colours, but read as such
    MORE_CHANNELS = "more channels"
    NO_ALPHA = "no alpha"  # a fourth channel that the file does not explain
    FRAMES = "frames"
    ON_BLACK = "on black"
    BLANK = "blank"


@dataclass
class Planes:
    values: np.ndarray  # [height, width, channels], of any type
    alpha: np.ndarray | None = None
    orientation: int = 1

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8

    def image(self, scale: Scale | None) -> Image.Image:
        """Upright and in 8 bits. With no `scale`, the picture is a collection of its own."""
        pixels = self._eight_bit(scale)
        if pixels.shape[2] == 2:
            pixels = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        if self.alpha is not None:
            opaque = np.iinfo(self.alpha.dtype).max if self.alpha.dtype.kind in "ui" else 1
            alpha = self.alpha >> 8 if opaque == 65535 else to_uint8(self.alpha, 0, opaque)
            image.putalpha(Image.fromarray(alpha.astype(np.uint8)))
        image.getexif()[ExifTags.Base.Orientation] = self.orientation
        ImageOps.exif_transpose(image, in_place=True)
        return image

    def _eight_bit(self, scale: Scale | None) -> np.ndarray:
        if not self.is_deep:
            return self.values
        scale = scale or common_scale([Levels.of(self.values)])
        is_plain_grey = self.values.shape[2] == 1 and self.alpha is None
        if scale == SIXTEEN_BITS and self.values.dtype == np.uint16 and not is_plain_grey:
            return (self.values >> 8).astype(np.uint8)  # as Pillow reads these
        return to_uint8(self.values, *scale)


@dataclass
class Picture:
    body: Image.Image | Planes  # an image is not decoded yet
    remarks: list[Remark] = field(default_factory=list)


def open_picture(data: bytes) -> Picture:
    """Call it within `reading`."""
    if data.startswith(_TIFF_STARTS) and (picture := _from_tiff(data)):
        return picture
    image = open_image(data)
    animated = image.format in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False)
    return Picture(_deep_planes(image, data) or image, [Remark.FRAMES] * animated)


def orientation_of(image: Image.Image) -> int:
    with suppress(Exception):  # damaged metadata is no reason to lose the picture
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _deep_planes(image: Image.Image, data: bytes) -> Planes | None:
    if image.mode.startswith(("I", "F")):
        widened = image.format == "PPM" and image.mode == "I"  # by Pillow, from 16 bits
        values = np.asarray(image, np.uint16 if widened else None)
        return Planes(values[..., None], None, orientation_of(image))
    if image.format == "PNG" and data[24] == 16:  # bits a channel
        from imagecodecs import png_decode

        image.load()  # which says what is wrong with a damaged file
        values = png_decode(data)
        if values.shape[2] in (2, 4):
            return Planes(values[..., :-1], values[..., -1], orientation_of(image))
        return Planes(values, None, orientation_of(image))
    return None


def _from_tiff(data: bytes) -> Picture | None:
    from tifffile import TiffFile

    try:
        series = (tiff := TiffFile(io.BytesIO(data))).series[0]
        page, channel_pages = series.keyframe, _channel_pages(series)
    except Exception:  # Pillow forgives more, and otherwise says what is wrong
        return None
    remarks = [Remark.FRAMES] * (series.size > page.size * len(channel_pages))
    alphas = [i for i, kind in enumerate(page.extrasamples) if kind in _ALPHAS]
    samples = page.samplesperpixel - len(alphas)
    is_usual = samples == (3 if page.photometric == _RGB else 1) and page.bitspersample <= 8
    if len(channel_pages) == 1 and (is_usual or page.photometric not in (_GREY, _RGB)):
        image = open_image(data)
        return Picture(_deep_planes(image, data) or image, remarks)

    check_pixels(max(page.imagelength * page.imagewidth, page.size // 4))
    pages = [_samples_last(tiff.asarray(key=key, series=0), page) for key in channel_pages[:3]]
    values, alpha = np.dstack(pages), None
    if alphas:
        position = page.samplesperpixel - len(page.extrasamples) + alphas[0]
        values, alpha = np.delete(values, position, axis=2), values[..., position]
    if (count := samples * len(channel_pages)) > 1 and (page.photometric != _RGB or pages[1:]):
        remarks.append(Remark.CHANNELS)
    if count > 3:
        unexplained = page.photometric == _RGB and 338 not in page.tags
        remarks.append(Remark.NO_ALPHA if unexplained else Remark.MORE_CHANNELS)
    values = values[..., :3]
    if _NO_DATA in page.tags and values.dtype.kind != "u":
        values = np.where(values == page.nodata, np.nan, values)
    return Picture(Planes(values, alpha, int(page.tags.valueof(274, 1))), remarks)


def _channel_pages(series: Any) -> list[int]:
    """The page of each channel of the first picture, where ImageJ's or OME's metadata says so."""
    if "C" in series.axes:
        axis = series.axes.index("C")
        if step := math.prod(series.shape[axis + 1 :]) // series.keyframe.size:
            return [channel * step for channel in range(series.shape[axis])]
    return [0]


def _samples_last(values: np.ndarray, page: Any) -> np.ndarray:
    planes = values.reshape(page.shaped)[:, 0]  # separate samples, height, width, joined samples
    return np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
