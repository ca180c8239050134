"""Selectors that draw the batch at random."""

import torch
from numpy.random import Generator
from torch import Tensor

from balearn.acquisition.ranking import positive, top


def random(k: int, *, pool: int, rng: Generator) -> Tensor:
    """A uniform draw without replacement."""
    return torch.from_numpy(rng.choice(pool, size=k, replace=False))


def power(k: int, scores: Tensor, *, beta: float, rng: Generator) -> Tensor:
    """A draw without replacement in proportion to score ** beta, by the Gumbel top-k trick."""
    noise = torch.from_numpy(rng.gumbel(size=len(scores))).to(scores.device)
    return top(beta * positive(scores).log() + noise, k)
