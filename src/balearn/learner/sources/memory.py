"""Images or features that a program holds: an array, a `Dataset` or a list."""

import math
import warnings
from collections import Counter
from numbers import Number
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from balearn.base.errors import InputError
from balearn.data.arrays import channels_last, value_scale
from balearn.data.images.decoding import Shape, fit, resize
from balearn.data.images.levels import Scale, to_uint8, value_range
from balearn.data.images.looks import is_grey_array
from balearn.data.images.picture import Picture, Remark
from balearn.data.images.profiles import Conversion, profile_of
from balearn.data.images.transparency import flatten
from balearn.data.near_copies import thumbnails_of
from balearn.learner.features import FeatureCache, picture_keys
from balearn.learner.sources.source import Loaded, Source, Survey, shards

_PICTURE_CHANNELS = (1, 3, 4)


class DatasetSource(Source):
    """Each item is an image, or a tuple that starts with one. Nothing else in it is read."""

    _is_mixed = False  # only some of its images are 8-bit

    def __init__(self, name: str, items: Any) -> None:
        self.name, self.items = name, items
        *sides, channels = (first := self.item(0)).shape
        self.item_shape, self.is_float = (channels, *sides), first.dtype.kind == "f"

    def item(self, position: int, shape: Shape | None = None) -> np.ndarray:
        """[width] or [height, width, channels]. With `shape`, a colour profile is applied."""
        name = f"{self.name}[{position}]"
        try:
            item = self.items[position]
        except Exception as error:
            raise InputError(f"{name} cannot be read: {error!r}") from error
        if isinstance(item, tuple | list) and item and _starts_with_an_image(item):
            item = item[0]
        if isinstance(item, Image.Image) and not item.mode.startswith(("I", "F")):
            if shape and self.obey_tags and (to_srgb := self._conversion(item)):
                return fit(item, shape, to_srgb)
            item = flatten(item)
            return np.asarray(item).reshape(item.height, item.width, -1)
        return _rows(name, _numbers(name, item)[None])[0]

    def survey(self) -> Survey:
        sizes, grey = Counter[tuple[int, int]](), True
        ranges: dict[bool, list[float]] = {True: [], False: []}  # by whether the image is 8-bit
        for position in range(len(self.items)):
            image = self._picture(position)
            sizes[image.shape[:2]] += 1
            grey = grey and is_grey_array(image)
            ranges[image.dtype == np.uint8] += float(image.min()), float(image.max())
        self._is_mixed, values = all(ranges.values()), ranges[False] or ranges[True]
        low, high = min(values), max(values)
        scale = value_range(low, high, whole=not self.is_float) if ranges[False] else None
        return Survey(sizes, grey, scale, (low, high))

    def load(self, shape: Shape, scale: Scale | None, features: FeatureCache | None) -> Loaded:
        values, keys, thumbnails = None, [], []
        for shard in shards(range(len(self.items))):
            pixels = np.stack([resize(self._eight_bit(p, shape, scale), shape) for p in shard])
            rows = features.of(pixels) if features else pixels
            if values is None:
                values = self.allocate(len(self.items), rows.shape[1:], rows.dtype)
            values[shard[0] : shard[-1] + 1] = rows
            keys += picture_keys(pixels)
            if features:
                thumbnails.append(thumbnails_of(pixels))
        assert values is not None
        return Loaded(values, keys, np.concatenate(thumbnails) if features else None)

    def as_given(self) -> np.ndarray:
        values = self.allocate(len(self.items), self.item(0).shape, np.dtype(np.float32))
        for position in range(len(values)):
            if (item := self.item(position)).shape != values.shape[1:]:
                raise InputError(
                    f"{self.name}[{position}] has another shape than {self.name}[0]: resize them "
                    "all to one"
                )
            values[position] = item
        return values

    def _conversion(self, image: Image.Image) -> Conversion | None:
        conversion = (picture := Picture(image, [], profile_of(image))).conversion()
        if Remark.BAD_PROFILE in picture.remarks:
            problem = "a colour profile that is damaged or does not fit"
            warnings.warn(f"{self.name}: images with {problem} are taken for sRGB", stacklevel=2)
        return conversion

    def _eight_bit(self, position: int, shape: Shape, scale: Scale | None) -> np.ndarray:
        image = self._picture(position, shape)
        as_it_is = self._is_mixed and image.dtype == np.uint8
        return image if scale is None or as_it_is else to_uint8(image, *scale)

    def _picture(self, position: int, shape: Shape | None = None) -> np.ndarray:
        image = self.item(position, shape)
        if image.ndim != 3 or image.shape[2] not in _PICTURE_CHANNELS:
            raise InputError(
                f"{self.name}[{position}] should be an image of 1, 3 or 4 channels. Other inputs "
                "need a network of your own, and floating-point values"
            )
        return image


class ArraySource(DatasetSource):
    def __init__(self, name: str, array: Any) -> None:
        super().__init__(name, _rows(name, _numbers(name, array)))
        self.columns = tuple(map(str, getattr(array, "columns", ())))

    def item(self, position: int, shape: Shape | None = None) -> np.ndarray:
        return self.items[position]

    def survey(self) -> Survey:
        height, width, _ = self._picture(0).shape
        scale = None if self.items.dtype == np.uint8 else value_scale(self.name, self.items)
        sizes, values = (
            Counter({(height, width): len(self.items)}),
            (self.items.min(), self.items.max()),
        )
        return Survey(sizes, is_grey_array(self.items), scale, (float(values[0]), float(values[1])))

    def as_given(self) -> np.ndarray:
        return np.array(self.items, np.float32, order="C")


def _starts_with_an_image(item: tuple[Any, ...] | list[Any]) -> bool:
    """And is not itself a row of numbers, or an image as nested lists."""
    return not isinstance(item[0], Number) and (
        isinstance(item, tuple) or not isinstance(item[0], list)
    )


def _numbers(name: str, given: Any) -> np.ndarray:
    if isinstance(given, Tensor):
        given = given.detach().cpu()
        given = given.float() if given.is_floating_point() else given
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} should be numbers of one shape: {error}") from None
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} should hold numbers, not {type(given).__name__} of {array.dtype}")
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} should hold images or rows of features, not {given!r:.40}")
    if not all(map(math.isfinite, (array.min(), array.max()))):
        raise InputError(f"{name} holds NaN or infinity")
    return array


def _rows(name: str, array: np.ndarray) -> np.ndarray:
    """Features as they are, and images with their channels last."""
    if array.ndim == 2:
        return array
    if array.ndim == 4 and not {array.shape[1], array.shape[3]} & set(_PICTURE_CHANNELS):
        return array.transpose(0, 2, 3, 1)  # as torch has them, such as a satellite's 13 bands
    return channels_last(name, array)
