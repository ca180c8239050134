"""Seeded splits. Every index is a position in the original training or test set."""

from dataclasses import dataclass

import numpy as np

from balearn.base.seeds import derive_seed
from balearn.settings.records import Subset


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    validation: np.ndarray
    pool: np.ndarray


def shuffled(labels: np.ndarray, subset: Subset, *purpose: int | str) -> np.ndarray:
    """The images of the subset's classes, in a seeded order."""
    members = np.flatnonzero(np.isin(labels, subset.classes))
    return np.random.default_rng(derive_seed(subset.seed, *purpose)).permutation(members)


def balanced_order(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Deal `order` out class by class, so that every prefix is as balanced as the data allow."""
    rank = np.empty(len(order), np.int64)
    for label in np.unique(labels[order]):
        members = labels[order] == label
        rank[members] = np.arange(members.sum())
    return order[np.lexsort((labels[order], rank))]


def pool_indices(labels: np.ndarray, subset: Subset, taken: np.ndarray | None = None) -> np.ndarray:
    """The pool: the same images in every run, apart from those `taken` beforehand."""
    order = shuffled(labels, subset, "pool")
    if taken is not None:
        order = order[~np.isin(order, taken)]
    return np.sort(order[: subset.pool_size])


def test_indices(labels: np.ndarray, subset: Subset) -> np.ndarray:
    """The test images that a study measures on."""
    return np.sort(shuffled(labels, subset, "test")[: subset.test_size])


def balanced_split(
    labels: np.ndarray, subset: Subset, train: int, validation: int, purpose: int | str
) -> Split:
    """Class-balanced sets, which may be empty, for `purpose`: a run's number, or "search"."""
    drawn = balanced_order(labels, shuffled(labels, subset, purpose, "split"))[: train + validation]
    return Split(drawn[:train], drawn[train:], pool_indices(labels, subset, drawn))
