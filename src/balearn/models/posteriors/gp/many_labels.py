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
from balearn.models.posteriors.gp.stacking import Stack, stack, weighted

# Labels that are predicted to weigh the models. There are fewer where each has many scores.
_MOST_HELD, _LEAST_HELD, _HELD_SCORES = 4000, 1000, 10**6
_USUAL_WEIGHTS = 4.0, 4.0, 0.0  # of the regression, the class means and the discriminant
_LEAST_SCALE = 0.1
_SHARPNESS_FROM = 1000  # labels


def fit_many(lesson: Lesson, rows: Tensor) -> Fitted:
    """The labels come in random order. `rows` are where their neighbours are sought."""
    points, labels, classes = lesson.points, lesson.labels, lesson.classes
    first = slice(_SHARPNESS_FROM)
    sharpness = choose_sharpness(points[first], centred_one_hot(labels[first], classes))
    inducing = inducing_points(points)

    def evidence_of(part: Tensor | slice) -> Evidence:
        return Evidence.of(points[part], labels[part], classes, inducing, sharpness)

    held_out = _held_out(labels, classes)
    answers = labels[torch.cat(held_out)]
    parts = [evidence_of(held) for held in held_out]
    rest = [evidence_of(slice(len(answers), None))] if len(labels) > len(answers) else []
    whole = Evidence.total(parts + rest)
    regression = InducingRegression(inducing, sharpness, whole.gram)
    # The last few images of a pool must not outweigh the labels.
    scorers = Scorers(lesson, regression, heaviest_guess=1.0)
    taught = lesson.moments()
    weights, means = scorers(regression.weights(whole.targets), taught)
    is_common = taught.sizes > 1
    if not is_common[answers].any():  # a label that is left out takes its class along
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
        return _weigh(scores, answers, is_common), metric, usual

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


def _held_out(labels: Tensor, classes: int) -> list[Tensor]:
    """The first labels, in as few folds as leave each model four fifths of all labels or more."""
    some = labels[: min(max(_HELD_SCORES // classes, _LEAST_HELD), _MOST_HELD)]
    return folds(some, math.ceil(FOLDS * len(some) / len(labels)))


def _weigh(scores: Tensor, answers: Tensor, is_common: Tensor) -> Stack:
    """A class's only label is always missed. It cannot say which model is better, so it only sets
    the temperature, where it stands for the classes that have no label yet."""
    is_telling, renumbered = is_common[answers], is_common.cumsum(dim=0) - 1
    if is_common.all():
        return stack(scores, answers, _USUAL_WEIGHTS)
    found = stack(
        scores[is_telling][:, :, is_common], renumbered[answers[is_telling]], _USUAL_WEIGHTS
    )
    scale = stack(weighted(scores, found.weights)[:, None], answers, usual=[1.0]).weights
    return found._replace(weights=found.weights * scale.clamp_min(_LEAST_SCALE))
