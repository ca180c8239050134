"""Selectors that draw the batch at random."""

import torch
from numpy.random import Generator
from torch import Tensor


def random(k: int, *, pool: int, rng: Generator) -> Tensor:
    """A uniform draw without replacement."""
    return torch.from_numpy(rng.choice(pool, size=k, replace=False))
