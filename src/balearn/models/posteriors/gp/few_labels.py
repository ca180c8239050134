"""The fit while labels are few: exact regression, and class means that lean on the pool."""

import math

import torch
from torch import Tensor

from balearn.models.posteriors.gp.calibration import calibrate, folds, spread
from balearn.models.posteriors.gp.learning import Fitted, Lesson, Scorers
from balearn.models.posteriors.gp.regression import Regression, centred_one_hot, choose_sharpness


def fit_few(lesson: Lesson) -> Fitted:
    points, labels = lesson.points, lesson.labels
    targets = centred_one_hot(labels, lesson.classes)
    regression = Regression(points, choose_sharpness(points, targets), targets)
    scorers = Scorers(lesson, regression, heaviest_guess=math.inf)
    weights, means = scorers(regression.weights, lesson.moments())
    if len(labels.unique()) == len(labels):  # a label that is left out takes its class along
        return scorers.unvalidated(weights, means)
    own, from_pool = points.new_zeros(2, *targets.shape)
    for held in folds(labels):
        used = torch.ones_like(labels, dtype=torch.bool).index_fill_(0, held, False)
        fold_weights, fold_means = scorers(regression.weights_without(held), lesson.moments(used))
        own[held] = regression.similarity(points[held]) @ fold_weights
        from_pool[held] = fold_means(points[held]) if fold_means else 0
    how_spread = spread(regression, lesson.pool)
    share, scale = calibrate(own, from_pool if means else None, labels, how_spread)
    means = means.times(scale * share) if means and share else None
    return Fitted(regression, weights * scale * (1 - share), means, share)


def classes_in_turn(labels: Tensor) -> Tensor:
    """A random order that takes a label of each class, then a second of each, and so on."""
    shuffled = torch.randperm(len(labels)).to(labels.device)
    classes, by_class = labels[shuffled].sort(stable=True)
    ranks = torch.arange(len(labels), device=labels.device) - torch.searchsorted(classes, classes)
    return shuffled[by_class[ranks.argsort(stable=True)]]
