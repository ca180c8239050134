"""From the names of a model and its trunk or network, to a new posterior and new networks."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from balearn.backends.device import seeded
from balearn.base.errors import InputError
from balearn.base.plugins import Code, load, with_callables
from balearn.models.network import Classifier, Hyperparameters, Network, NetworkNoise, OwnNetwork
from balearn.models.own_networks import has_dropout
from balearn.models.posteriors.base import Posterior
from balearn.models.posteriors.noisy_network import OwnNoise
from balearn.settings.methods import Trunk, find_model, is_whole_posterior
from balearn.settings.records import Method

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class ModelSpec:
    trunk: Trunk
    shape: tuple[int, ...]  # of one input
    classes: int
    model: Method
    batch_norm: bool = True
    network: str | None = None  # a user's, in place of trunk and head
    code: Code = field(default_factory=dict)
    precision: str = "float32"

    def new_posterior(self) -> Posterior:
        target = find_model(self.model.base).target
        made, options = load(target, self.code), with_callables(self.model.options, self.code)
        if is_whole_posterior(self.model):
            del options["kind"]
        if inspect.isclass(made) and issubclass(made, Posterior):
            try:
                inspect.signature(made).bind(**options)
            except TypeError as error:
                raise InputError(f"model {target} cannot take its options: {error}") from None
            return made(**options)
        if is_whole_posterior(self.model) or self.network:
            raise InputError(f"model {target} should be a subclass of balearn.Posterior")
        return OwnNoise(target, made, **options)

    def build(self, hyperparameters: Hyperparameters, seed: int) -> Classifier:
        """A new network on the CPU. One seed gives every model the same mean weights."""
        noise = self.new_posterior().network_noise()
        with seeded(seed, _CPU):
            if self.network:
                return self._own_network(self.network, noise.sampled)
            network = self._trunk_and_head(noise, hyperparameters)
            network.to(memory_format=torch.channels_last)
            network.has_own_layers = not (self.trunk.built_in and noise.is_built_in())
            network.mixed = self.precision == "auto" and self.trunk.mixed and noise.is_built_in()
            if not self.trunk.built_in:
                self._keep_contiguous_if_needed(network.trunk)
            return network

    def is_pretrained(self) -> bool:
        """Whether a user's trunk or network starts mostly from weights that no seed changes."""
        if self.trunk.built_in and not self.network:
            return False

        def weights(seed: int) -> list[Tensor]:
            with seeded(seed, _CPU):
                module = (
                    self._own_network(self.network, False) if self.network else self._trunk()[0]
                )
            return [weight for weight in module.parameters() if weight.dim() > 1]

        pairs = list(zip(weights(0), weights(1), strict=False))
        fixed = sum(a.numel() for a, b in pairs if torch.equal(a, b) and a.min() < a.max())
        return 2 * fixed > sum(a.numel() for a, _ in pairs)

    def _own_network(self, target: str, sampled: bool) -> OwnNetwork:
        network = OwnNetwork(self._module(f"network {target}", target, self.classes), sampled)
        logits = self._probe(f"network {target}", network)
        if logits.shape != (2, self.classes):
            raise InputError(
                f"network {target} should give [images, {self.classes}] logits for "
                f"{self.classes} classes, but for 2 images it gave shape {list(logits.shape)}"
            )
        network.sampled = sampled and has_dropout(network, self._example())
        return network

    def _trunk(self) -> tuple[nn.Module, int]:
        """With the number of features that it gives."""
        target = self.trunk.target
        trunk = self._module(f"trunk {target}", target, self.shape)
        if (features := self._probe(f"trunk {target}", trunk)).dim() != 2:
            raise InputError(
                f"{target} should map images to [images, features], but it gave shape "
                f"{list(features.shape)}: end it with nn.Flatten()"
            )
        return trunk, features.shape[1]

    def _trunk_and_head(self, noise: NetworkNoise, hyperparameters: Hyperparameters) -> Network:
        noisy, (trunk, width) = partial(noise.noisy, hyperparameters=hyperparameters), self._trunk()
        hidden = nn.Linear(width, self.trunk.hidden, bias=not self.batch_norm)
        output = nn.Linear(self.trunk.hidden, self.classes)
        own = not self.trunk.built_in
        keeps_dropout = noise.sampled and (own or self.trunk.sampled)
        trunk_dropout = keeps_dropout and has_dropout(trunk, self._example())
        if not (self.batch_norm or own):
            _remove_batch_norm(trunk)
        convolutions = [module for module in trunk.modules() if isinstance(module, nn.Conv2d)]
        sampled = noise.sampled_convolutions(convolutions)
        _replace(trunk, lambda module: noisy(module, "conv") if module in sampled else None)
        norm = nn.BatchNorm1d(self.trunk.hidden) if self.batch_norm else nn.Identity()
        head = noisy(hidden, "1"), norm, noisy(output, "2")
        return Network(trunk, *head, noise.sampled, trunk_dropout)

    def _keep_contiguous_if_needed(self, trunk: nn.Module) -> None:
        """Channels-last is faster, but a trunk that flattens with `view` cannot take it."""
        try:
            with torch.no_grad():
                trunk.eval()(torch.zeros(2, *self.shape[1:], self.shape[0]).movedim(-1, 1))
        except RuntimeError:
            trunk.to(memory_format=torch.contiguous_format)
            trunk.register_forward_pre_hook(_contiguous)
        trunk.train()

    def _module(self, name: str, target: str, argument: Any) -> nn.Module:
        make = load(target, self.code)
        if isinstance(make, nn.Module) or not callable(make):
            raise InputError(
                f"{name} should be a function that makes a new module, as `lambda _: module` does"
            )
        try:
            module = make(argument)
        except Exception as error:
            raise InputError(f"{name} failed when called with {argument}: {error!r}") from error
        if not isinstance(module, nn.Module):
            raise InputError(f"{name} should return an nn.Module, not {type(module).__name__}")
        # A user's function may hand out one module every time, which training must not change.
        return module if self.trunk.built_in and not self.network else _copied(module).cpu()

    def _probe(self, name: str, module: nn.Module) -> Tensor:
        try:
            with torch.no_grad():
                output = module.eval()(self._example())
        except Exception as error:
            shape = list(self._example().shape)
            raise InputError(f"{name} cannot take inputs of shape {shape}: {error}") from error
        if not isinstance(output, Tensor):
            raise InputError(f"{name} should give a tensor, not {type(output).__name__}")
        module.train()
        return output

    def _example(self) -> Tensor:
        return torch.zeros(2, *self.shape)


def _copied(module: nn.Module) -> nn.Module:
    """torch refuses to copy a computed tensor, such as the weight under `weight_norm`."""
    held = (value for layer in module.modules() for value in vars(layer).values())
    memo = {id(x): x.detach().clone() for x in held if isinstance(x, Tensor) and not x.is_leaf}
    return copy.deepcopy(module, memo)


def _contiguous(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].clone(memory_format=torch.contiguous_format)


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
