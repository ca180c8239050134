"""Networks, and their noisy layers: distributions over weights, to train with and to sample."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Generator, Tensor, nn

from balearn.backends.byte_training import train_in_bytes
from balearn.backends.device import uniform
from balearn.backends.precision import has_native_bfloat16
from balearn.backends.products import convolve, linear

Hyperparameters = Mapping[str, float]
L = TypeVar("L")
T = TypeVar("T")

_known: ContextVar[dict[Any, Any] | None] = ContextVar("known", default=None)


@contextmanager
def one_step() -> Iterator[None]:
    """While no parameter changes."""
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


def once_a_step(method: Callable[[L], T]) -> Callable[[L], T]:
    """For what both a layer's output and its KL divergence need of its parameters."""

    def remembering(layer: L) -> T:
        if (known := _known.get()) is None:
            return method(layer)
        if (layer, method) not in known:
            known[layer, method] = method(layer)
        return known[layer, method]

    return remembering


class NoisyLayer(nn.Module):
    """A linear or convolutional layer whose weights are sampled. A subclass implements `draw`."""

    def __init__(self, layer: nn.Linear | nn.Conv2d, strength: float) -> None:
        super().__init__()
        self.layer = layer
        self.strength = strength
        self.held: Tensor | None = None

    @property
    def weight(self) -> Tensor:
        """The mean weights, or the sample that `holding` fixed."""
        return self.layer.weight if self.held is None else self.held

    def draw(self, samples: int, generator: Generator | None) -> Tensor:
        """Weights from the posterior: [samples, *weight.shape]."""
        raise TypeError(f"{type(self).__name__} should define draw(samples, generator)")

    def noisy(self, x: Tensor) -> Tensor:
        """The output in training."""
        return self.transform(x, self.draw(1, None)[0], self.layer.bias)

    def kl(self) -> Tensor | float:
        """Divergence from the prior, summed over parameters."""
        return 0.0

    def forward(self, x: Tensor) -> Tensor:
        return self.noisy(x) if self.training else self.transform(x, self.weight, self.layer.bias)

    def transform(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """This layer's operation, with other weights."""
        if isinstance(self.layer, nn.Conv2d):
            return convolve(self.layer, x, weight, bias)
        return linear(x, weight, bias)


class NoNoise(NoisyLayer):
    def draw(self, samples: int, generator: Generator | None) -> Tensor:
        return self.weight.expand(samples, *self.weight.shape)


class InputNoise(NoisyLayer):
    """Each input, or each input channel, is multiplied by noise of mean 1."""

    def multipliers(self, samples: int, generator: Generator | None) -> Tensor:
        """[samples, inputs]."""
        raise TypeError(f"{type(self).__name__} should define multipliers(samples, generator)")

    def multiplier_variance(self) -> Tensor | float:
        """One value, or [inputs]."""
        raise TypeError(f"{type(self).__name__} should define multiplier_variance()")

    @property
    def is_mask(self) -> bool:
        """Whether every multiplier is 0 or 1 / (1 - strength), which samples can share work on."""
        return False

    @property
    def inputs(self) -> int:
        return self.weight.shape[1] * getattr(self.layer, "groups", 1)

    def draw(self, samples: int, generator: Generator | None) -> Tensor:
        groups, (outputs, inputs) = getattr(self.layer, "groups", 1), self.weight.shape[:2]
        noise = self.multipliers(samples, generator).view(samples, groups, 1, inputs, 1)
        weight = self.weight.reshape(groups, outputs // groups, inputs, -1)
        return (weight * noise).reshape(samples, *self.weight.shape)

    def noisy(self, x: Tensor) -> Tensor:
        noise = self.multipliers(len(x), None)
        noisy = x * noise.view(*noise.shape, *[1] * (x.dim() - 2))
        return self.transform(noisy, self.weight, self.layer.bias)


class GaussianWeights(NoisyLayer):
    """Independent Gaussian weights, so that each output is Gaussian given the input."""

    def variance(self) -> Tensor:
        """Of each weight."""
        raise TypeError(f"{type(self).__name__} should define variance()")

    def draw(self, samples: int, generator: Generator | None) -> Tensor:
        weight = self.weight
        noise = torch.randn(samples, *weight.shape, generator=generator, device=weight.device)
        return noise.mul_(self.variance().sqrt()).add_(weight)

    def noisy(self, x: Tensor) -> Tensor:
        """Local reparameterisation: sample the outputs, and not the weights."""
        mean = self.transform(x, self.weight, self.layer.bias)
        variance = self.transform(x.square(), self.variance())
        # The floor keeps the root's gradient finite for an input of zeros.
        return torch.addcmul(mean, (variance + 1e-12).sqrt(), torch.randn_like(mean))


def noisy_layers(module: nn.Module) -> list[NoisyLayer]:
    return [layer for layer in module.modules() if isinstance(layer, NoisyLayer)]


@contextmanager
def holding(weights: dict[NoisyLayer, Tensor]) -> Iterator[None]:
    """Make these layers predict with one sample of their weights."""
    try:
        for layer, weight in weights.items():
            layer.held = weight
        yield
    finally:
        for layer in weights:
            layer.held = None


class NetworkNoise:
    """Which noise each layer of a new network gets. This one gives none."""

    sampled = False  # whether the noise stays on to predict

    def noisy(self, layer: Any, place: str, hyperparameters: Hyperparameters) -> NoisyLayer:
        """`place` is "1" or "2" for the head's two linear layers, and "conv" in the trunk."""
        return NoNoise(layer, 0.0)

    def sampled_convolutions(self, convolutions: Sequence[nn.Conv2d]) -> Sequence[nn.Conv2d]:
        """With none, the trunk runs once per image however many samples are drawn."""
        return []

    def is_built_in(self) -> bool:
        return type(self).__module__.startswith("balearn.")


class Classifier(nn.Module):
    """From inputs to logits: noisy in training mode, and from the mean weights otherwise."""

    sampled: bool  # whether the noise stays on to predict
    has_own_layers = False  # a user's
    mixed = False  # on a CPU, it computes with fewer bits where that is quicker

    @property
    def is_reduced(self) -> bool:
        """Whether it trains and predicts in bfloat16."""
        if not self.mixed:
            return False
        device = next(self.parameters()).device
        return device.type == "cpu" and has_native_bfloat16(device)

    @property
    def samples_every_layer(self) -> bool:
        """Whether a sample costs more than a pass through the head."""
        return self.sampled

    @property
    def sampled_part(self) -> str:
        """For the report."""
        return "the network's own dropout" if self.sampled else "nothing"

    def kl(self) -> Tensor | float:
        return sum(layer.kl() for layer in noisy_layers(self))

    def sizes(self) -> dict[str, int]:
        """Weights are counted as in the thesis: without batch norm's, or those of uncertainty."""
        total = sum(
            parameter.numel()
            for module in self.modules()
            if not isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
            for parameter in module.parameters(recurse=False)
        )
        uncertainty = sum(
            parameter.numel()
            for layer in noisy_layers(self)
            for parameter in layer.parameters(recurse=False)
        )
        return {
            "weights": total - uncertainty,
            "uncertainty_weights": uncertainty,
            "convolutions": sum(isinstance(module, nn.Conv2d) for module in self.modules()),
            "linear_layers": sum(isinstance(module, nn.Linear) for module in self.modules()),
        }


class Network(Classifier):
    """A trunk, then a head of linear, batch norm, ReLU, linear."""

    def __init__(
        self,
        trunk: nn.Module,
        hidden: NoisyLayer,
        norm: nn.Module,
        output: NoisyLayer,
        sampled: bool,
        trunk_dropout: bool = False,
    ) -> None:
        super().__init__()
        self.trunk, self.hidden, self.norm, self.output = trunk, hidden, norm, output
        self.sampled = sampled
        self.trunk_dropout = trunk_dropout  # the trunk has dropout that is sampled too

    def forward(self, images: Tensor) -> Tensor:
        return self.output(self.norm(self.hidden(self._features(images))).relu())

    def _features(self, x: Tensor) -> Tensor:
        if not (self.is_reduced and torch.is_grad_enabled()):
            return self.trunk(x)
        for layer in self.trunk.children():
            if type(layer) is nn.Dropout and layer.training:
                x = _dropout(x, layer.p)
            else:
                x = train_in_bytes(layer, x)
        return x

    @property
    def samples_every_layer(self) -> bool:
        return self.trunk_dropout or bool(noisy_layers(self.trunk))

    @property
    def sampled_part(self) -> str:
        if not self.sampled:
            return "nothing"
        part = "the head and the convolutions" if noisy_layers(self.trunk) else "the head"
        return f"{part}, and the trunk's own dropout" if self.trunk_dropout else part


def _dropout(x: Tensor, rate: float) -> Tensor:
    """Of channels-last images. On a CPU, torch's own takes far longer to draw its mask."""
    mask = uniform(x.numel(), None, x.device).ge_(rate).div_(1 - rate).to(x.dtype)
    return x * mask.view_as(x.movedim(1, -1)).movedim(-1, 1)


class OwnNetwork(Classifier):
    """A user's whole network, which keeps its own dropout and batch norm."""

    has_own_layers = True

    def __init__(self, module: nn.Module, sampled: bool) -> None:
        super().__init__()
        self.module, self.sampled = module, sampled

    def forward(self, images: Tensor) -> Tensor:
        # Our batches are channels-last, on which a network's `view` would fail.
        output = self.module(images.clone(memory_format=torch.contiguous_format))
        # Hugging Face's models, and Inception in training, give more than the logits.
        return getattr(output, "logits", output)
