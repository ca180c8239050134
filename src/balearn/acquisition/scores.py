"""Scores of single images: probs [pool, samples, classes] -> [pool]. Higher is more informative.

No score is negative. In float32 a probability within 6e-8 of 1 is stored as 1, so wherever 1 - p
is needed for the likeliest class, the other classes are summed instead.
"""

import torch
from torch import Tensor


def plogp(x: Tensor) -> Tensor:
    """x log x, and 0 at 0. Unlike `torch.xlogy`, this is vectorised on a CPU."""
    return x * x.clamp_min(torch.finfo(x.dtype).tiny).log()


def entropy_of(probs: Tensor) -> Tensor:
    """Entropy in nats over the last axis: [..., classes] -> [...]."""
    minor = probs * (probs < 0.75)
    rest = minor.sum(dim=-1)
    rest = rest * (rest < 0.5)  # 1 - p of the class left out of `minor`, or 0 if there is none
    return (rest - 1) * torch.log1p(-rest) - plogp(minor).sum(dim=-1)


def rivals(probs: Tensor) -> Tensor:
    """The mean prediction with its likeliest class set to 0: [pool, classes]."""
    mean = probs.mean(dim=1)
    return mean.scatter(1, mean.argmax(dim=1, keepdim=True), 0.0)


def least_confident(probs: Tensor) -> Tensor:
    """One minus the likeliest class's probability."""
    return rivals(probs).sum(dim=1)


def margin(probs: Tensor) -> Tensor:
    """One minus the gap between the two likeliest classes."""
    others = rivals(probs)
    return others.sum(dim=1) + others.amax(dim=1)


def entropy(probs: Tensor) -> Tensor:
    """Entropy of the mean prediction."""
    return entropy_of(probs.mean(dim=1))


def bald(probs: Tensor) -> Tensor:
    """Mutual information between label and weights."""
    return (entropy(probs) - entropy_of(probs).mean(dim=1)).clamp_min(0)
