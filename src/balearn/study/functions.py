"""The acquisition functions that a study may name: where each lives and what it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Need = Literal[
    "probs",  # [pool, samples, classes]; one sample, the mean, unless it needs "posterior" too
    "posterior",  # the samples must disagree, so a model without a posterior skips it
    "joint",  # sample t must be one network for every image
    "features",  # [pool, width]: the head's hidden layer, with no noise
    "labelled_features",  # [labelled, width]
    "pixels",  # pixels [pool, n], labelled_pixels [labelled, n] and labels [labelled]
]


@dataclass(frozen=True)
class Function:
    target: str
    needs: frozenset[Need]
    # A score rates each image alone, so the pool can go through it in chunks.
    # A selector sees the whole pool and builds the batch.
    kind: Literal["score", "selector"]
    options: Mapping[str, Any] = field(default_factory=dict)  # each with its default
    max_pool: int | None = None
