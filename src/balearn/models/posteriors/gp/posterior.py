"""`gp`: a Gaussian process on fixed features, which takes no gradient step.

Two models score each class. One is regression on the labels. The other starts from its guesses,
and learns the classes' means from the pool. Once labels are many, a linear discriminant and the
nearest labels join them. Cross-validation weighs the models, and scales the result to logits. The
regression's covariance says how unsure those are.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import torch
from torch import Generator, Tensor, nn

from balearn.models.posteriors.base import FitSummary, Posterior
from balearn.models.posteriors.gp.class_means import ClassMeans
from balearn.models.posteriors.gp.discriminant import Discriminant
from balearn.models.posteriors.gp.embedding import Embedding, embedding_for, lasting_sample
from balearn.models.posteriors.gp.few_labels import classes_in_turn, fit_few
from balearn.models.posteriors.gp.inducing import InducingRegression
from balearn.models.posteriors.gp.learning import Fitted, Lesson
from balearn.models.posteriors.gp.many_labels import fit_many
from balearn.models.posteriors.gp.neighbours import Vote, coordinates_of
from balearn.models.posteriors.gp.regression import Regression
from balearn.models.posteriors.gp.sampling import PRIOR_DEVIATION, GaussianProcessPredictor
from balearn.models.task import TrainingTask

MANY_LABELS = 1000
_POOL_PER_CLASS, _LEAST_POOL, _MOST_POOL = 100, 2000, 10_000


class GaussianProcess(Posterior):
    embedding: Embedding
    fitted: Fitted

    def __init__(self, self_training: bool = True) -> None:
        self.self_training = self_training

    @torch.no_grad()
    def fit(self, task: TrainingTask) -> None:
        self.embedding = embedding = embedding_for(task)
        size = min(max(_POOL_PER_CLASS * task.classes, _LEAST_POOL), _MOST_POOL)
        sample = lasting_sample(task.images, task.pool, size, task.validation_seed)
        images, labels = task.images, task.labels
        are_few = len(labels) < MANY_LABELS
        order = classes_in_turn(labels) if are_few else torch.randperm(len(labels)).to(labels)
        taught = task.train.indices[order]
        points, pool = (embedding.of(images, each) for each in (taught, sample))
        lesson = Lesson(points, labels[order], task.classes, pool, self.self_training)
        if are_few:
            self.fitted = fit_few(lesson)
        else:
            self.fitted = fit_many(lesson, coordinates_of(embedding, images, taught))

    def predictor(self, samples: int, seed: int) -> GaussianProcessPredictor:
        return GaussianProcessPredictor(self.embedding, self.fitted, samples, seed)

    def logits(self, inputs: Tensor, samples: int, generator: Generator) -> Tensor:
        return self.predictor(samples, generator.initial_seed()).logits(inputs)

    def features(self, inputs: Tensor) -> Tensor:
        return self.embedding(inputs)

    def covariance(self, inputs: Tensor, others: Tensor) -> Tensor:
        points = self.embedding(inputs), self.embedding(others)
        return PRIOR_DEVIATION**2 * self.fitted.regression.covariance(*points)

    def state(self) -> dict[str, Any]:
        regression, weights, means, pool_share, vote, discriminant = self.fitted
        state = {field.name: getattr(regression, field.name) for field in fields(regression)}
        for part in (self.embedding, means, vote, discriminant):
            state |= part._asdict() if part else {}
        return state | {"weights": weights, "pool_share": pool_share}

    def restore(self, state: Mapping[str, Any], task: TrainingTask | None = None) -> None:
        def part(kind: Any) -> Any:
            is_stored = state.keys() >= set(kind._fields)
            return kind(*(state[name] for name in kind._fields)) if is_stored else None

        self.embedding = part(Embedding)
        regression = (
            InducingRegression(state["points"], state["sharpness"], state["gram"])
            if "gram" in state
            else Regression(state["points"], state["sharpness"], state["targets"])
        )
        weights, pool_share = state["weights"], state["pool_share"]
        self.fitted = Fitted(
            regression, weights, part(ClassMeans), pool_share, part(Vote), part(Discriminant)
        )

    def as_module(self) -> nn.Module:
        state = {k: v.cpu() if isinstance(v, Tensor) else v for k, v in self.state().items()}
        (on_the_cpu := GaussianProcess()).restore(state)
        return _Probabilities(on_the_cpu)

    def summary(self) -> FitSummary:
        fitted = self.fitted
        choices = {"pool_share": fitted.pool_share, "sharpness": fitted.regression.sharpness}
        return FitSummary(choices=choices)

    def description(self) -> dict[str, Any]:
        return super().description() | {"sampled": "the logits, as functions of fixed features"}


class _Probabilities(nn.Module):
    def __init__(self, posterior: GaussianProcess) -> None:
        super().__init__()
        self.posterior = posterior

    def forward(self, inputs: Tensor) -> Tensor:
        embedding, fitted = self.posterior.embedding, self.posterior.fitted
        return fitted.logits(embedding, inputs, embedding(inputs)).softmax(dim=1)
