"""Whether images are like those that a model was trained among: each alone, and as a folder.

Confidence cannot tell, since a model is often sure of a class that it has never seen. The distance
to the nearest familiar images can.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from balearn.data.near_copies import (
    OF_FEATURES,
    OF_PIXELS,
    Closeness,
    Frame,
    distance_around,
    distances_between,
    near_copy_groups,
    one_of_each,
    pixel_points,
)

MOST_FAMILIAR, MOST_TESTED = 2000, 500  # images in a random sample
STRANGE = 0.95  # a novelty
_NEAREST, _NEIGHBOURS = 3, 10
_TAIL = 0.2  # of the images, the furthest, which the test of distance looks at
_RISK, _PERMUTATIONS = 0.01, 999  # for each of the two tests
# Wider than near copies: two shots of one object that were missed would look like a new kind.
_RELATED = Closeness(0.7, 0.4, 0.002)
_LEAST_TESTED = 10  # different images on each side


@dataclass(frozen=True)
class Familiar:
    """A sample of a pool's features, with one image of each burst."""

    frame: Frame
    sample: np.ndarray  # points, in float16

    @classmethod
    def of(cls, features: np.ndarray, thumbnails: np.ndarray | None) -> "Familiar":
        frame = Frame.of(features := _without_bursts(features, thumbnails))
        return cls(frame, frame.points(features).astype(np.float16))

    @property
    def features(self) -> np.ndarray:
        return self._points * self.frame.length + self.frame.centre

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """The share of familiar images that are less strange: 1 less a conformal p-value."""
        found = self._strangeness(self.frame.points(features))
        return np.searchsorted(self._own_strangeness, found) / len(self.sample)

    def has_drifted(self, features: np.ndarray, thumbnails: np.ndarray | None) -> bool | None:
        """From a random sample of a new folder. None if there are too few different images.

        Two permutation tests share the risk. One asks whether the new images lie far from the
        familiar ones, and the other whether they have each other as neighbours.
        """
        points = np.vstack([self._points, self.frame.points(_without_bursts(features, thumbnails))])
        kept = one_of_each(near_copy_groups((points, OF_FEATURES)))
        points, is_new = points[kept], kept >= len(self.sample)
        if min(is_new.sum(), (~is_new).sum()) < _LEAST_TESTED:
            return None
        distances = distances_between(points, points)
        around = distance_around(distances)
        distances = _without(_RELATED, distances, around[:, None], around)

        # The positions of the new images: first the true ones, and then at random.
        deals = np.tile(is_new, (1 + _PERMUTATIONS, 1))
        deals[1:] = np.random.default_rng(0).permuted(deals[1:], axis=1)
        new = np.nonzero(deals)[1].reshape(len(deals), -1)
        ranks = (-_mean_of_nearest(distances[:, ~is_new])).argsort().argsort() + 1
        far = np.log(_TAIL * len(ranks) / ranks).clip(0)[new].sum(axis=1)
        neighbours = np.argpartition(distances, _NEIGHBOURS, axis=1)[new, :_NEIGHBOURS]
        together = deals[np.arange(len(deals))[:, None, None], neighbours].sum(axis=2)
        crowded = ((together - _NEIGHBOURS * is_new.mean()).clip(0) ** 2).sum(axis=1)
        return any((found >= found[0]).mean() <= _RISK for found in (far, crowded))

    @cached_property
    def _points(self) -> np.ndarray:
        return self.sample.astype(np.float32)

    @cached_property
    def _around(self) -> np.ndarray:
        return distance_around(distances_between(self._points, self._points))

    @cached_property
    def _own_strangeness(self) -> np.ndarray:
        return np.sort(self._strangeness(self._points))

    def _strangeness(self, points: np.ndarray) -> np.ndarray:
        """An image's near copies do not vouch for it, and so neither does it itself."""
        distances = distances_between(points, self._points)
        around = distance_around(distances)[:, None]
        return _mean_of_nearest(_without(OF_FEATURES, distances, around, self._around))


def _without(
    closeness: Closeness, distances: np.ndarray, of_rows: np.ndarray, of_columns: np.ndarray
) -> np.ndarray:
    """Pairs that are this close are moved to the row's greatest distance."""
    is_close = closeness.holds(distances, of_rows) & closeness.holds(distances, of_columns)
    return np.where(is_close, distances.max(axis=1, keepdims=True), distances)


def _mean_of_nearest(distances: np.ndarray) -> np.ndarray:
    count = min(_NEAREST, distances.shape[1])
    return np.partition(distances, count - 1, axis=1)[:, :count].mean(axis=1)


def _without_bursts(features: np.ndarray, thumbnails: np.ndarray | None) -> np.ndarray:
    if thumbnails is None:
        return features
    return features[one_of_each(near_copy_groups((pixel_points(thumbnails), OF_PIXELS)))]
