"""Monte Carlo dropout (Gal and Ghahramani 2016). `strength` is the rate."""

import torch
from torch import Generator, Tensor

from balearn.models.layers import InputNoise


class Dropout(InputNoise):
    def multipliers(self, samples: int, generator: Generator | None) -> Tensor:
        uniform = torch.rand(samples, self.inputs, generator=generator, device=self.weight.device)
        return uniform.ge_(self.strength).div_(1 - self.strength)

    def multiplier_variance(self) -> float:
        return self.strength / (1 - self.strength)
