"""A network: a trunk, then a head of linear, batch norm, ReLU, linear."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from balearn.base.errors import InputError
from balearn.base.plugins import load
from balearn.models.posteriors.layers import NoisyLayer, noisy_layers
from balearn.settings.methods import Trunk, find_model
from balearn.settings.records import Method

# These options are about how a model is trained, and mean nothing to its layers.
_TRAINING_OPTIONS = ("members", "kl_schedule")


class Network(nn.Module):
    def __init__(
        self,
        trunk: nn.Module,
        hidden: NoisyLayer,
        norm: nn.Module,
        output: NoisyLayer,
        sampled: bool,
    ) -> None:
        super().__init__()
        self.trunk, self.hidden, self.norm, self.output = trunk, hidden, norm, output
        self.sampled = sampled  # whether the noise stays on to predict

    def forward(self, images: Tensor) -> Tensor:
        """Logits: noisy in training mode, and from the mean weights otherwise."""
        return self.output(self.norm(self.hidden(self.trunk(images))).relu())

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


@dataclass(frozen=True)
class ModelSpec:
    trunk: Trunk
    shape: tuple[int, ...]  # of one input
    classes: int
    model: Method
    batch_norm: bool = True

    def build(self, hyperparameters: Mapping[str, float], seed: int) -> Network:
        """A new network on the CPU. One seed gives every model the same mean weights."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self._build(hyperparameters).to(memory_format=torch.channels_last)

    def _build(self, hyperparameters: Mapping[str, float]) -> Network:
        kind, units = find_model(self.model.base), self.trunk.hidden
        options = {k: v for k, v in self.model.options.items() if k not in _TRAINING_OPTIONS}

        def noisy(layer: nn.Module, position: int | str) -> NoisyLayer:
            strength = hyperparameters[f"{kind.strength}_{position}"]
            made = load(kind.target)(layer, strength, **options)
            if not isinstance(made, NoisyLayer):
                raise InputError(f"{kind.target} should be a subclass of balearn.NoisyLayer")
            return made

        trunk = load(self.trunk.target)(self.shape)
        hidden = nn.Linear(self._width(trunk), units, bias=not self.batch_norm)
        output = nn.Linear(units, self.classes)
        if not self.batch_norm:
            _remove_batch_norm(trunk)
        if kind.throughout:
            # Dropout comes after each convolution, so the image itself is never dropped.
            convolutions = [module for module in trunk.modules() if isinstance(module, nn.Conv2d)]
            sampled = convolutions[kind.strength == "dropout" :]
            _replace(trunk, lambda module: noisy(module, "conv") if module in sampled else None)
        norm = nn.BatchNorm1d(units) if self.batch_norm else nn.Identity()
        return Network(trunk, noisy(hidden, 1), norm, noisy(output, 2), kind.sampled)

    def _width(self, trunk: nn.Module) -> int:
        with torch.no_grad():
            features = trunk.eval()(torch.zeros(2, *self.shape))
        if features.dim() != 2:
            raise InputError(
                f"{self.trunk.target} should map images to [images, features], but it gave shape "
                f"{list(features.shape)}: end it with nn.Flatten()"
            )
        trunk.train()
        return features.shape[1]


def _replace(parent: nn.Module, replacement: Callable[[nn.Module], nn.Module | None]) -> None:
    for name, child in list(parent.named_children()):
        if (new := replacement(child)) is None:
            _replace(child, replacement)
        else:
            setattr(parent, name, new)


def _remove_batch_norm(trunk: nn.Module) -> None:
    _replace(trunk, lambda module: nn.Identity() if isinstance(module, nn.BatchNorm2d) else None)
    for module in trunk.modules():
        if isinstance(module, nn.Conv2d) and module.bias is None:
            module.bias = nn.Parameter(torch.zeros(module.out_channels))
