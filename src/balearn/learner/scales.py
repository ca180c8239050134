"""What black and white are in later images. The same values give the same pixels, in any type."""

import numpy as np

from balearn.base.errors import InputError
from balearn.data.images.levels import Scale
from balearn.learner.sources.source import Source

_OTHER_SCALE = 50  # a range this many times wider or narrower is not the one that was learnt
_DIMMEST = 1 / 8  # of the brightest value that was learnt, for an array that is not 8-bit
_BYTES, _FRACTIONS = (0, 255), (0, 1)


def later_scale(source: Source, learnt: Scale | None, brightest: float) -> Scale | None:
    """None leaves 8-bit images as they are. `learnt` is None if the learner's own were such."""
    survey = source.survey()
    own, values = survey.scale, survey.values
    if values is None:  # files, whose type says what their values mean
        if own is None or learnt is None:
            return own
        # A file may well be a dark frame. Fractions where counts were learnt are a slip.
        fits = _is_alike(own, learnt) or (own != _FRACTIONS and np.ptp(own) < np.ptp(learnt))
    elif learnt is None:
        if own is None:
            return None
        if own == _FRACTIONS and source.is_float and brightest > 1:
            return _FRACTIONS
        fits = values[0] >= 0 and _DIMMEST * brightest <= values[1] <= 255
    elif own is None:
        is_within = (
            values[1] <= learnt[1] + np.ptp(learnt) / 2 and np.ptp(learnt) < _OTHER_SCALE * 255
        )
        return learnt if is_within and learnt[0] >= 0 else None
    else:
        fits = _is_alike(own, learnt)
    if not fits:
        found, wanted = values or own, learnt or (0, brightest)
        raise InputError(
            f"{source.name} has values from {found[0]:g} to {found[1]:g}, and the learner's own "
            f"images from {wanted[0]:g} to {wanted[1]:g}: bring them to one scale"
        )
    return learnt or _BYTES


def _is_alike(scale: Scale, other: Scale) -> bool:
    return bool(1 / _OTHER_SCALE < np.ptp(scale) / np.ptp(other) < _OTHER_SCALE)
