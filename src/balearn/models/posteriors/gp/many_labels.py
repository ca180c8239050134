"""The fit once labels are many: its cost is linear in them, and every one counts in every part."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from balearn.models.posteriors.gp.calibration import FOLDS, folds
from balearn.models.posteriors.gp.discriminant import Discriminant
from balearn.models.posteriors.gp.inducing import Evidence, InducingRegression, inducing_points
from balearn.models.posteriors.gp.learning import Fitted, Lesson, Scorers
from balearn.models.posteriors.gp.neighbours import METRICS, Nearest, Neighbours, Vote
from balearn.models.posteriors.gp.regression import centred_one_hot, choose_sharpness
from balearn.models.posteriors.gp.stacking import Stack, stack

_HELD_OUT = 4000  # labels that are predicted to weigh the models
_SHARPNESS_FROM = 1000  # labels


def fit_many(lesson: Lesson, rows: Tensor) -> Fitted:
    """The labels come in random order. `rows` are where their neighbours are sought."""
    points, labels, classes = lesson.points, lesson.labels, lesson.classes
    first = slice(_SHARPNESS_FROM)
    sharpness = choose_sharpness(points[first], centred_one_hot(labels[first], classes))
    inducing = inducing_points(points)

    def evidence_of(part: Tensor | slice) -> Evidence:
        return Evidence.of(points[part], labels[part], classes, inducing, sharpness)

    held_out = _held_out(labels)
    parts = [evidence_of(held) for held in held_out]
    rest = [evidence_of(slice(_HELD_OUT, None))] if len(labels) > _HELD_OUT else []
    whole = Evidence.total(parts + rest)
    regression = InducingRegression(inducing, sharpness, whole.gram)
    # The last few images of a pool must not outweigh the labels.
    scorers = Scorers(lesson, regression, heaviest_guess=1.0)
    taught = lesson.moments()
    weights, means = scorers(regression.weights(whole.targets), taught)
    if len(labels.unique()) == len(labels):  # a label that is left out takes its class along
        return scorers.unvalidated(weights, means)

    log_sizes = (taught.sizes + 0.5).log()
    shared, found = [], []
    for held, part in zip(held_out, parts, strict=True):
        without = replace(regression, gram=whole.gram - part.gram)
        others = taught.minus(lesson.moments(held))
        fold_weights, fold_means = scorers(without.weights(whole.targets - part.targets), others)
        own = regression.similarity(points[held]) @ fold_weights
        from_pool = fold_means(points[held]) if fold_means else torch.zeros_like(own)
        likelihoods = Discriminant.fit(others)(points[held])
        shared.append(torch.stack([own, from_pool, likelihoods, log_sizes.expand_as(own)], dim=1))
        found.append(Neighbours(rows, labels).nearest(rows[held], METRICS, held))

    def stacked(metric: str, nearest: Nearest) -> tuple[Stack, str, Tensor]:
        votes = nearest.votes(classes, usual := nearest.usual())
        scores = torch.cat([torch.cat(shared), votes], dim=1)
        return stack(scores, labels[torch.cat(held_out)], positive=3), metric, usual

    by_metric = map(stacked, METRICS, map(Nearest.joined, zip(*found, strict=True)))
    best, metric, usual = min(by_metric, key=lambda each: each[0].loss)
    of_regression, of_means, of_discriminant, of_sizes = best.weights[:4].tolist()
    slopes, bias = Discriminant.fit(taught)
    return Fitted(
        regression,
        weights * of_regression,
        means.times(of_means) if means else None,
        float(best.shares[1]),
        Vote(rows, labels, metric, usual, best.weights[4:].clone()),
        Discriminant(of_discriminant * slopes, of_discriminant * bias + of_sizes * log_sizes),
    )


def _held_out(labels: Tensor) -> list[Tensor]:
    """The first labels, in as few folds as leave each model four fifths of all labels or more."""
    some = labels[:_HELD_OUT]
    return folds(some, math.ceil(FOLDS * len(some) / len(labels)))
