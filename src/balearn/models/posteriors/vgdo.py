"""`vgdo`: variational Gaussian dropout (Kingma, Salimans and Welling 2015).

Each input of the head's layers is multiplied by noise from N(1, α), in training and to predict.
α starts at `alpha_1` or `alpha_2` and is learned: the fit to the labels pulls it down, and the KL
divergence from a log-uniform prior pulls it up.
"""

import math
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from balearn.models.network import (
    GaussianWeights,
    Hyperparameters,
    InputNoise,
    NoisyLayer,
    once_a_step,
)
from balearn.models.posteriors.noisy_network import NoisyNetwork


class VariationalDropout(NoisyNetwork):
    def noisy(self, layer: Any, place: str, hyperparameters: Hyperparameters) -> NoisyLayer:
        return variational_dropout(layer, hyperparameters[f"alpha_{place}"], **self.options)


def kingma_kl(log_alpha: Tensor) -> Tensor:
    """KL to the log-uniform prior, fitted for α ≤ 1, and shifted to be 0 at α = 1."""
    c1, c2, c3 = 1.16145124, -1.50204118, 0.58629921
    alpha = log_alpha.exp()
    return c1 + c2 + c3 - 0.5 * log_alpha - alpha * (c1 + alpha * (c2 + alpha * c3))


def molchanov_kl(log_alpha: Tensor) -> Tensor:
    """The same KL, fitted for every α (Molchanov, Ashukha and Vetrov 2017); 0 as α → ∞."""
    k1, k2, k3 = 0.63576, 1.87320, 1.48695
    return k1 - k1 * torch.sigmoid(k2 + k3 * log_alpha) + 0.5 * functional.softplus(-log_alpha)


class _LearnedAlpha(NoisyLayer):
    def __init__(
        self, layer: nn.Linear, strength: float, shape: tuple[int, ...], kl: str, max_alpha: float
    ) -> None:
        super().__init__(layer, strength)
        self.ceiling = math.log(max_alpha)
        self.log_alpha = nn.Parameter(torch.full(shape, min(math.log(strength), self.ceiling)))
        self.kl_of = {"kingma": kingma_kl, "molchanov": molchanov_kl}[kl]

    @once_a_step
    def _capped(self) -> Tensor:
        # Not `clamp`, which gives no gradient at the ceiling itself.
        return torch.where(self.log_alpha <= self.ceiling, self.log_alpha, self.ceiling)

    def alpha(self) -> Tensor:
        return self._capped().exp()

    def kl(self) -> Tensor:
        return self.kl_of(self._capped()).sum()

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            # Projected, and not only clamped: past the ceiling it would never get a gradient again.
            self.log_alpha.data.clamp_(max=self.ceiling)
        return super().forward(x)


class NoisyInputs(_LearnedAlpha, InputNoise):
    def kl(self) -> Tensor:
        """Each input has noise of its own, so an α that they share counts once for each."""
        return super().kl() if self.log_alpha.numel() > 1 else self.inputs * super().kl()

    def multipliers(self, samples: int, generator: Generator | None) -> Tensor:
        noise = torch.randn(samples, self.inputs, generator=generator, device=self.weight.device)
        return 1 + self.alpha().sqrt() * noise

    def multiplier_variance(self) -> Tensor:
        return self.alpha()


class NoisyWeights(_LearnedAlpha, GaussianWeights):
    def variance(self) -> Tensor:
        return self.alpha() * self.weight.square()


def variational_dropout(
    layer: nn.Linear,
    strength: float,
    alpha_per: str = "neuron",
    kl: str = "kingma",
    max_alpha: float = 1.0,
) -> NoisyLayer:
    if alpha_per == "weight":
        return NoisyWeights(layer, strength, layer.weight.shape, kl, max_alpha)
    shape = (layer.in_features if alpha_per == "neuron" else 1,)
    return NoisyInputs(layer, strength, shape, kl, max_alpha)
