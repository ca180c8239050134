"""`bbb`: Bayes by Backprop (Blundell et al. 2015).

Each weight of the head is a Gaussian N(μ, σ²), with σ = ln(1 + e^ρ). Training learns μ and ρ, and
the KL divergence from the prior keeps σ from vanishing. The prior's σ is `prior_1` or `prior_2`.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from balearn.models.network import GaussianWeights, Hyperparameters, NoisyLayer, once_a_step
from balearn.models.posteriors.noisy_network import NoisyNetwork

INITIAL_RHO = -5.0


class BayesByBackprop(NoisyNetwork):
    def noisy(self, layer: Any, place: str, hyperparameters: Hyperparameters) -> NoisyLayer:
        return LearnedGaussian(layer, hyperparameters[f"prior_{place}"], **self.options)


class BayesByBackpropThroughout(BayesByBackprop):
    """`bbb_full` has Gaussian convolutions too."""

    def sampled_convolutions(self, convolutions: Sequence[nn.Conv2d]) -> Sequence[nn.Conv2d]:
        return convolutions


def softplus(rho: Tensor) -> Tensor:
    """ln(1 + e^ρ), with no gradient. On a CPU, torch's own takes five times as long."""
    if not (rho := rho.detach()).is_cpu:
        return functional.softplus(rho)
    small = rho.abs().neg_().sigmoid_()
    rest = 1 - small
    rounded_away = small.add_(rest - 1).div_(rest)
    return rounded_away.sub_(rest.log_()).add_(rho.relu())


class _Spread(torch.autograd.Function):
    """From ρ to σ², Σ σ² and Σ ln σ. Autograd would take three times as many passes over them."""

    @staticmethod
    def forward(context: Any, rho: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        context.save_for_backward(rho, sigma := softplus(rho))
        return (variance := sigma * sigma), variance.sum(), sigma.log().sum()

    @staticmethod
    def backward(context: Any, by_variance: Tensor, by_sum: Tensor, by_logs: Tensor) -> Tensor:
        rho, sigma = context.saved_tensors
        half_by_sigma = (by_variance + by_sum).mul_(sigma).addcdiv_(by_logs / 2, sigma)
        return half_by_sigma.mul_(rho.sigmoid()).mul_(2)


class LearnedGaussian(GaussianWeights):
    """`strength` is the prior's σ."""

    def __init__(
        self,
        layer: nn.Linear | nn.Conv2d,
        strength: float,
        sampling: str = "local",
        prior: str = "gaussian",
        wide_share: float = 0.5,
        narrow_sigma: float = 0.0025,
    ) -> None:
        super().__init__(layer, strength)
        self.rho = nn.Parameter(torch.full_like(layer.weight, INITIAL_RHO))
        self.sampling, self.prior = sampling, prior
        self.wide_share, self.narrow_sigma = wide_share, narrow_sigma

    @once_a_step
    def _spread(self) -> tuple[Tensor, Tensor, Tensor]:
        return _Spread.apply(self.rho)

    def variance(self) -> Tensor:
        return self._spread()[0]

    def noisy(self, x: Tensor) -> Tensor:
        return super().noisy(x) if self.sampling == "local" else NoisyLayer.noisy(self, x)

    def kl(self) -> Tensor:
        mean, count = self.weight, self.weight.numel()
        variance, total_variance, log_sigmas = self._spread()
        # Both priors share the posterior's negative entropy. Its ln √(2π) cancels with theirs.
        negative_entropy = -log_sigmas - count / 2
        if self.prior == "gaussian":
            squares = (mean * mean).sum() + total_variance
            return (
                negative_entropy + count * math.log(self.strength) + squares / 2 / self.strength**2
            )
        # The scale mixture has no closed form, so its part is estimated from one draw.
        squares = torch.addcmul(mean, variance.sqrt(), torch.randn_like(mean)).square()
        wide, narrow = (
            math.log(share / scale) - squares / (2 * scale**2)
            for share, scale in [
                (self.wide_share, self.strength),
                (1 - self.wide_share, self.narrow_sigma),
            ]
        )
        return negative_entropy - torch.logaddexp(wide, narrow).sum()
