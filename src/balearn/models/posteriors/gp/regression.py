"""Exact Gaussian process regression on one-hot labels. All classes share one covariance."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Generator, Tensor
from torch.nn import functional

from balearn.kernels.covariance import NOISE, kernel, noisy_prior
from balearn.kernels.products import linear

_SHARPNESSES = (1.0, 4.0, 16.0, 64.0)
_WORTH_SHARPENING = 0.85  # of the last kernel's leave-one-out error; less may be chance
_SHARPNESS_FROM = 1000  # labels
_WAVES = 2048


def centred_one_hot(labels: Tensor, classes: int) -> Tensor:
    return functional.one_hot(labels, classes).double() - 1 / classes


def precision_of(points: Tensor, sharpness: float) -> Tensor:
    """The inverse of the labels' prior covariance, in float64."""
    return torch.cholesky_inverse(torch.linalg.cholesky(noisy_prior(points, sharpness)))


def choose_sharpness(points: Tensor, targets: Tensor) -> float:
    """The smoothest kernel, unless a sharper one clearly predicts left-out labels better."""
    points, targets = points[:_SHARPNESS_FROM], targets[:_SHARPNESS_FROM]
    best, least = _SHARPNESSES[0], torch.inf
    for sharpness in _SHARPNESSES:
        precision = precision_of(points, sharpness)
        error = float((precision @ targets / precision.diagonal()[:, None]).square().sum())
        if error < _WORTH_SHARPENING * least:
            best, least = sharpness, error
    return best


@dataclass(frozen=True)
class Regression:
    points: Tensor  # [labels, width]
    targets: Tensor  # [labels, classes]
    sharpness: float

    @cached_property
    def precision(self) -> Tensor:
        return precision_of(self.points, self.sharpness)

    @cached_property
    def weights(self) -> Tensor:
        """[labels, classes]: the mean is `similarity` times these."""
        return self.precision @ self.targets

    def weights_without(self, held: Tensor) -> Tensor:
        """As if those labels had not been given, with no new inverse."""
        block = self.precision[held][:, held]
        return self.weights - self.precision[:, held] @ torch.linalg.solve(
            block, self.weights[held]
        )

    def similarity(self, points: Tensor) -> Tensor:
        return kernel(points, self.points, self.sharpness)

    def mean(self, points: Tensor) -> Tensor:
        return self.similarity(points) @ self.weights.float()

    def covariance(self, points: Tensor, others: Tensor) -> Tensor:
        first, second = (self.similarity(each).double() for each in (points, others))
        explained = first @ self.precision @ second.T
        return kernel(points, others, self.sharpness) - explained.float()

    def variance(self, points: Tensor) -> Tensor:
        similarity = self.similarity(points)
        explained = (linear(similarity, self.precision.float()) * similarity).sum(dim=1)
        return (1 - explained).clamp_min(0)

    def draw(self, count: int, generator: Generator) -> "Draws":
        def normal(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, device=self.points.device)

        frequencies = normal(_WAVES // 2, self.points.shape[1]) * self.sharpness**0.5
        amplitudes = normal(count, _WAVES) * (2 / _WAVES) ** 0.5
        observed = linear(_waves(self.points, frequencies), amplitudes)
        observed += NOISE**0.5 * normal(len(self.points), count)
        return Draws(self, frequencies, amplitudes, (self.precision @ observed.double()).T.float())


@dataclass(frozen=True)
class Draws:
    """Whole functions drawn from the posterior, less its mean (Wilson et al. 2020).

    Each is a draw from the prior, as a sum of random waves, less what the labels would have
    revealed of that draw.
    """

    regression: Regression
    frequencies: Tensor
    amplitudes: Tensor  # [count, waves]
    revealed: Tensor  # [count, labels]

    def __call__(self, points: Tensor) -> Tensor:
        """[n, count]"""
        prior = linear(_waves(points, self.frequencies), self.amplitudes)
        return prior - linear(self.regression.similarity(points), self.revealed)


def _waves(points: Tensor, frequencies: Tensor) -> Tensor:
    phases = linear(points, frequencies)
    return torch.cat([phases.cos(), phases.sin()], dim=1)
