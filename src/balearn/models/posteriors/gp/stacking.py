"""Weighing several models by logistic regression on their held-out scores (Wolpert 1992)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

DEVIATION = 2.0  # of the prior on a weight, for scores whose top is 1 above their mean
_STEPS, _HALVINGS, _TOLERANCE = 50, 20, 1e-2
_BLOCK_VALUES = 2**18


class Stack(NamedTuple):
    loss: float  # in nats, over all labels
    weights: Tensor  # [models]
    shares: Tensor  # [models]: each one's part of a typical top logit


def stack(scores: Tensor, labels: Tensor, usual: Sequence[float] = ()) -> Stack:
    """The likeliest weights of `scores` [labels, models, classes], under a Gaussian prior.

    The first models have `usual` weights, and never negative ones. The others' are usually 0.
    """
    scores = scores - scores.mean(dim=2, keepdim=True)
    sizes = scores.amax(dim=2).mean(dim=0).clamp_min(1)
    precisions = (sizes.double() / DEVIATION).square()
    right = scores[torch.arange(len(labels), device=labels.device), :, labels]
    least, centre = torch.full_like(precisions, -torch.inf), torch.zeros_like(precisions)
    least[: len(usual)], centre[: len(usual)] = 0, centre.new_tensor(usual)

    def loss_at(weights: Tensor) -> float:
        losses = functional.cross_entropy(weighted(scores, weights), labels, reduction="none")
        return float(losses.double().sum() + precisions @ (weights - centre).square() / 2)

    weights = torch.zeros_like(precisions)
    loss = loss_at(weights)
    for _ in range(_STEPS):  # of Newton's method, projected
        gradient = precisions * (weights - centre) - right.double().sum(dim=0)
        hessian = precisions.diag()
        for part in scores.split(max(_BLOCK_VALUES // scores[0].numel(), 1)):
            probs = weighted(part, weights).softmax(dim=1)[:, None]
            expected = (probs * part).sum(dim=2, keepdim=True)
            deviations = (part - expected).mul_(probs.sqrt())
            gradient += expected.double().sum(dim=(0, 2))
            hessian += (deviations @ deviations.mT).double().sum(dim=0)
        is_free = (weights > least) | (gradient < 0)
        step = torch.zeros_like(weights)
        step[is_free] = torch.linalg.solve(hessian[is_free][:, is_free], gradient[is_free])
        if gradient @ step < _TOLERANCE:
            break
        trials = ((weights - step / 2**halvings).maximum(least) for halvings in range(_HALVINGS))
        better = next(((t, lower) for t in trials if (lower := loss_at(t)) < loss), None)
        if better is None:
            break
        weights, loss = better
    parts = weights.float() * sizes
    return Stack(loss, weights.float(), parts / parts.abs().sum().clamp_min(1e-12))


def weighted(scores: Tensor, weights: Tensor) -> Tensor:
    """[n, models, classes] to [n, classes]"""
    return (weights.to(scores).expand(scores.shape[0], 1, -1) @ scores)[:, 0]
