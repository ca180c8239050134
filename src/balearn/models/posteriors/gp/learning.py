"""What a fit starts from and ends with, however many labels it has."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from balearn.models.posteriors.gp.calibration import modest_scale
from balearn.models.posteriors.gp.class_means import ClassMeans, Pool, self_train
from balearn.models.posteriors.gp.discriminant import Discriminant
from balearn.models.posteriors.gp.embedding import Embedding
from balearn.models.posteriors.gp.moments import Moments
from balearn.models.posteriors.gp.neighbours import Vote, coordinates
from balearn.models.posteriors.gp.process import Process

_SCALED_ON = 500  # pool images
_STAND_INS = 1000  # labelled images, where there is no pool


class Fitted(NamedTuple):
    regression: Process
    weights: Tensor  # the regression's, scaled to its part of the logits
    means: ClassMeans | None  # scaled likewise
    pool_share: float
    vote: Vote | None = None
    discriminant: Discriminant | None = None

    def logits(self, embedding: Embedding, inputs: Tensor, points: Tensor) -> Tensor:
        """[n, classes], of inputs and their points. Their softmax is the prediction."""
        if self.means and self.pool_share == 1 and not self.vote:
            return self.means(points)
        logits = self.regression.similarity(points) @ self.weights
        if self.means:
            logits = logits + self.means(points)
        if self.discriminant:
            logits = logits + self.discriminant(points)
        if self.vote:
            logits = logits + self.vote(coordinates(embedding, inputs), self.weights.shape[1])
        return logits


@dataclass(frozen=True)
class Lesson:
    points: Tensor  # [labels, width]
    labels: Tensor
    classes: int
    pool: Tensor  # a sample of the unlabelled points
    self_training: bool

    def moments(self, rows: Tensor | slice = slice(None)) -> Moments:
        return Moments.of(self.points[rows], self.labels[rows], self.classes)


class Scorers:
    """Makes the regression's scorer and the class means, from all labels or from a fold."""

    def __init__(self, lesson: Lesson, regression: Process, heaviest_guess: float) -> None:
        self.regression, self.heaviest_guess = regression, heaviest_guess
        reference = lesson.pool if len(lesson.pool) else lesson.points[:_STAND_INS]
        self.similarity, self.some = regression.similarity(reference), reference[:_SCALED_ON]
        has_means = lesson.self_training and len(lesson.labels.unique()) > 1
        self.pool = Pool(lesson.pool) if has_means else None

    def __call__(self, weights: Tensor, taught: Moments) -> tuple[Tensor, ClassMeans | None]:
        """Both models, scaled so that an image's top score averages 1."""
        scores = self.similarity @ (weights := weights.float())
        weights = weights / _mean_top(scores[:_SCALED_ON])
        if self.pool is None:
            return weights, None
        means = self_train(taught, self.pool, scores[: len(self.pool.points)], self.heaviest_guess)
        return weights, means.times(1 / _mean_top(means(self.some)))

    def unvalidated(self, weights: Tensor, means: ClassMeans | None) -> Fitted:
        """Where cross-validation can say nothing: the class means if there are any, modestly."""
        if means:
            scale = modest_scale(means(self.some))
            return Fitted(self.regression, weights * 0, means.times(scale), 1.0)
        scale = modest_scale(self.similarity[:_SCALED_ON] @ weights)
        return Fitted(self.regression, weights * scale, None, 0.0)


def _mean_top(scores: Tensor) -> float:
    return max(float(scores.amax(dim=1).mean()), 1e-3)
