"""Monte Carlo dropout (Gal and Ghahramani 2016). `strength` is the rate."""

import torch
from torch import Generator, Tensor

from balearn.models.posteriors.layers import InputNoise


class Dropout(InputNoise):
    def multipliers(self, samples: int, generator: Generator | None) -> Tensor:
        uniform = _uniform(samples * self.inputs, generator, self.weight.device)
        return uniform.view(samples, self.inputs).ge_(self.strength).div_(1 - self.strength)

    def multiplier_variance(self) -> float:
        return self.strength / (1 - self.strength)


def _uniform(count: int, generator: Generator | None, device: torch.device) -> Tensor:
    """A CPU draws one number at a time, so each draw is cut into four, of 16 bits each."""
    if device.type != "cpu":
        return torch.rand(count, generator=generator, device=device)
    words = torch.empty(-(-count // 4), dtype=torch.int64)
    quarters = words.random_(-(2**63), None, generator=generator).view(torch.int16)[:count]
    return quarters.float().div_(2**16).add_(0.5)
