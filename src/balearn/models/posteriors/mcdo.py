"""`mcdo`: Monte Carlo dropout (Gal and Ghahramani 2016), and the models made from it.

Dropout zeroes each input of a layer with some probability, its rate, and scales the others up to
keep the mean. An ordinary network drops inputs only while it trains. `mcdo` trains in the same way,
and goes on dropping them when it predicts. Each mask then gives a slightly different network, which
counts as one sample from the posterior. The prediction is the mean of the samples' probabilities,
and their disagreement is what `bald` measures.

Only the head's two linear layers have dropout, at the rates `dropout_1` and `dropout_2`. A user's
own trunk or network keeps whatever dropout it has, and that is sampled too.
"""

from collections.abc import Sequence
from typing import Any

from torch import Generator, Tensor, nn

from balearn.backends.device import uniform
from balearn.models.network import Hyperparameters, InputNoise, NoisyLayer
from balearn.models.posteriors.noisy_network import NoisyNetwork


class MonteCarloDropout(NoisyNetwork):
    """`mcdo`"""

    def noisy(self, layer: Any, place: str, hyperparameters: Hyperparameters) -> NoisyLayer:
        return Dropout(layer, hyperparameters[f"dropout_{place}"])


class Classical(MonteCarloDropout):
    """`classical` trains the same, and predicts with dropout off. `ensemble` is several of it."""

    sampled = False


class MonteCarloDropoutThroughout(MonteCarloDropout):
    """`mcdo_full` also drops whole feature maps between the convolutions."""

    def sampled_convolutions(self, convolutions: Sequence[nn.Conv2d]) -> Sequence[nn.Conv2d]:
        return convolutions[1:]  # the first one's input is the image, which is never dropped


class Dropout(InputNoise):
    """`strength` is the rate."""

    def multipliers(self, samples: int, generator: Generator | None) -> Tensor:
        draws = uniform(samples * self.inputs, generator, self.weight.device)
        return draws.view(samples, self.inputs).ge_(self.strength).div_(1 - self.strength)

    @property
    def is_mask(self) -> bool:
        return type(self) is Dropout  # a subclass's noise may be of another kind

    def multiplier_variance(self) -> float:
        return self.strength / (1 - self.strength)
