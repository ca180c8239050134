"""Bringing values of more than 8 bits to 8, on one scale for a whole collection."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

Scale = tuple[float, float]  # the values that mean black and white
SIXTEEN_BITS = (0, 65535)
_USUAL_WHITES = (1, 255, 65535)
_LEAST_USED = 1 / 8  # of a usual range, which leaves 32 levels
_STRAY_PERCENT = 0.1
_CRUSHED = 1 / 32  # of the range, which would leave 8 levels
_SAMPLE = 2**20


class Levels(NamedTuple):
    """The values of one image."""

    low: float
    high: float
    dim: float  # the same, but for a few stray pixels
    bright: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Levels":
        values = values[np.isfinite(values)] if values.dtype.kind == "f" else values.ravel()
        if not values.size:
            return cls(0, 0, 0, 0)
        sample = np.sort(values[:: -(-values.size // _SAMPLE)])
        strays = min(int(np.ceil(sample.size * _STRAY_PERCENT / 100)), (sample.size - 1) // 4)
        return cls(*map(float, (values.min(), values.max(), sample[strays], sample[-1 - strays])))

    def is_blank(self, scale: Scale) -> bool:
        darkest, lightest = to_uint8(np.array([self.low, self.high]), *scale)
        return bool(darkest == lightest)


def common_scale(images: Collection[Levels]) -> Scale:
    """A usual range if the images use enough of it, and otherwise their own."""
    low, high = min(each.low for each in images), max(each.high for each in images)
    dim, bright = min(each.dim for each in images), max(each.bright for each in images)
    if 0 < bright - dim < _CRUSHED * (high - low):  # a camera's hot pixel must not blacken the rest
        low, high = dim, bright
    for white in _USUAL_WHITES:
        if low >= 0 and high <= white and (high - low >= _LEAST_USED * white or low == high):
            return 0, white
    return low, high if high > low else low + 1


def value_range(low: float, high: float, *, whole: bool) -> Scale:
    """Black and white for an array, whose type does not say: a usual range, or else its own."""
    # A range that would crush the values into a few levels is not the one that was meant.
    for least, white in ((0, 1), (0 if whole else 32, 255), (8192, 65535)):
        if low >= 0 and least <= high <= white:
            return 0, white
    return low, high if high > low else low + 1


def released_scale(values: np.ndarray) -> Scale:
    """The scale that balearn 0.1.0 gave one image. Where it still holds, nothing is redone."""
    if values.dtype.kind == "u":
        return SIXTEEN_BITS
    values = np.nan_to_num(values, posinf=0, neginf=0)
    return value_range(float(values.min()), float(values.max()), whole=values.dtype.kind == "i")


def to_uint8(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """What is not a number comes out black."""
    if values.size > _SAMPLE and len(values) > 1:  # in halves, since the floats take many copies
        return np.concatenate([to_uint8(half, black, white) for half in np.array_split(values, 2)])
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (values.astype(np.float32) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(scaled, posinf=0)).clip(0, 255).astype(np.uint8)
