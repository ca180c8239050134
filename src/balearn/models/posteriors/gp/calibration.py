"""Turning scores into probabilities that can be believed, by cross-validation on the labels."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from balearn.models.posteriors.gp.regression import Regression

FOLDS = 5
_POOL_SHARES = (1.0, 0.75, 0.5, 0.25, 0.0)
_POOL_SHARE_PRIOR = 5.0  # nats in favour of the class means, which win when labels are few
_SCALES = torch.logspace(-1, 2, 97)
_USUAL_SCALE = 5.0
# How far to correct for labels that are spread out. Chosen on tuning images: see docs/gp.md.
_LONE_POWER, _SPREAD_LABELS, _FEWEST = 8, 100, 50
_SPREAD_UP_TO, _SPREAD_TARGETS, _SPREAD_DRAWS = 600, 500, 3


class Calibration(NamedTuple):
    pool_share: float  # of the scores, that comes from the class means
    scale: float  # from scores to logits: the inverse of a temperature


def folds(labels: Tensor, count: int = FOLDS) -> list[Tensor]:
    """Dealt out class by class, so that a fold holds as few of each class as it can."""
    shuffled = torch.randperm(len(labels)).to(labels.device)
    order = shuffled[labels[shuffled].argsort(stable=True)]
    return [order[fold::count] for fold in range(min(count, len(labels)))]


def spread(regression: Regression, pool: Tensor) -> float:
    """How much more the pool relies on each label than it would on a random one: at least 1.

    Leaving out one of a well-spread set leaves a hole, and the pool has no such holes. So the
    higher this is, the more cross-validation overstates the error.
    """
    count = len(regression.points)
    if count > _SPREAD_UP_TO or len(pool) < 2 * count:
        return 1.0
    targets, others = pool.tensor_split([min(_SPREAD_TARGETS, len(pool) // 2)])

    def reliance(points: Tensor) -> float:
        """The variance that the targets would gain by the loss of a label, summed over labels."""
        model = Regression(points, regression.sharpness, regression.targets)
        weights = model.similarity(targets).double() @ model.precision
        return float((weights.square() / model.precision.diagonal()).sum())

    draws = [others[torch.randperm(len(others))[:count]] for _ in range(_SPREAD_DRAWS)]
    by_chance = sum(map(reliance, draws)) / _SPREAD_DRAWS
    return min(max(reliance(regression.points) / (by_chance + 1e-12), 1.0), 1.4)


def calibrate(own: Tensor, from_pool: Tensor | None, labels: Tensor, spread: float) -> Calibration:
    """From each label's scores by models that were not given it: [labels, classes], twice."""
    # A class's only label is always missed. Among random labels that stands for the classes which
    # have none yet; among spread ones, it mostly does not.
    is_lone = labels.bincount()[labels] == 1
    weights = torch.where(is_lone, spread**-_LONE_POWER, 1.0)
    scales, best = _SCALES.to(own), (torch.inf, 0.0, 0.0)
    for share in (0.0,) if from_pool is None else _POOL_SHARES:
        scores = own if from_pool is None else own.lerp(from_pool, share)
        losses = (scales / _USUAL_SCALE).log().square() / 2 + _POOL_SHARE_PRIOR * (1 - share)
        losses += _losses(scores, labels, scales) @ weights
        best = min(best, (float(losses.min()), share, float(scales[losses.argmin()])))
    return Calibration(best[1], best[2] * spread ** (_SPREAD_LABELS / max(len(labels), _FEWEST)))


def modest_scale(scores: Tensor) -> float:
    """With no evidence, that at which the mean confidence is halfway from chance to certainty."""
    confidences = torch.stack([(s * scores).softmax(dim=1).amax(dim=1).mean() for s in _SCALES])
    return float(_SCALES[int((confidences - (1 + 1 / scores.shape[1]) / 2).abs().argmin())])


def _losses(scores: Tensor, labels: Tensor, scales: Tensor) -> Tensor:
    """[scales, labels]"""
    parts = scales.split(max(1, 2**20 // scores.numel()))
    return torch.cat(
        [
            functional.cross_entropy(
                part[:, None, None] * scores.T, labels.expand(len(part), -1), reduction="none"
            )
            for part in parts
        ]
    )
