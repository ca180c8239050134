"""A trunk rewritten to predict quickly: batch norm folded in, and dropped channels left out."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from balearn.backends.device import seeded
from balearn.backends.products import convolve
from balearn.models.network import NoisyLayer
from balearn.models.trunks.convolutional import FlattenPixels

Operation = Callable[[Tensor], Tensor]

_HALVING = repr(nn.MaxPool2d(2))
_BLOCK = [nn.Conv2d, nn.MaxPool2d, nn.ReLU, nn.Dropout2d]
_VECTOR = 16  # a convolution is fastest with a multiple of this many filters


def scale_and_shift(norm: nn.Module, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    """`norm(y + bias)` as `y * scale + shift`, for the outputs y of a layer with `weight`."""
    scale = weight.new_ones(len(weight))
    shift = torch.zeros_like(scale) if bias is None else bias
    if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = (shift - norm.running_mean) * scale + norm.bias
    return scale, shift


@dataclass(frozen=True)
class Folded:
    """A convolution, with the batch norm that follows it."""

    layer: nn.Conv2d
    weight: Tensor
    bias: Tensor

    def to(self, dtype: torch.dtype) -> "Folded":
        weight = self.weight.to(dtype, memory_format=torch.channels_last)
        return Folded(self.layer, weight, self.bias.to(dtype))

    def __call__(self, x: Tensor) -> Tensor:
        return convolve(self.layer, x.to(self.weight.dtype), self.weight, self.bias)


def fold(trunk: nn.Module, dtype: torch.dtype = torch.float32) -> Operation:
    """What `trunk` computes in evaluation mode, as it is now. Only a plain chain can be folded."""
    return partial(in_turn, list(operations_of(trunk, dtype)))


def operations_of(trunk: nn.Module, dtype: torch.dtype) -> Iterator[Operation]:
    if type(trunk) is not nn.Sequential:
        yield trunk
        return
    folded = None
    for module, following in pairwise([*trunk, nn.Identity()]):
        layer = module.layer if isinstance(module, NoisyLayer) else module
        if type(layer) is nn.Conv2d:
            assert isinstance(module.weight, Tensor)
            folded = following if _is_foldable(following) else None
            scale, shift = scale_and_shift(folded or nn.Identity(), module.weight, layer.bias)
            yield Folded(layer, module.weight * scale.view(-1, 1, 1, 1), shift).to(dtype)
        elif type(module) is nn.MaxPool2d and repr(module) == _HALVING:
            yield halve
        elif module is not folded and type(module) is not nn.Identity:
            yield partial(_in_float32, module) if module.state_dict() else module


def in_turn(operations: list[Operation], x: Tensor) -> Tensor:
    for operation in operations:
        x = operation(x)
    return x


def _is_foldable(module: nn.Module) -> bool:
    return type(module) is nn.BatchNorm2d and module.affine and module.track_running_stats


def halve(x: Tensor) -> Tensor:
    """2×2 max pooling, without the positions of the maxima that torch's would find too."""
    x = torch.maximum(x[:, :, :-1:2], x[:, :, 1::2])
    return torch.maximum(x[..., :-1:2], x[..., 1::2])


def _in_float32(module: nn.Module, x: Tensor) -> Tensor:
    return module(x.float())


class Kept(NamedTuple):
    """The channels that one sample computes, and what its dropout multiplies each by."""

    channels: Tensor
    multipliers: Tensor

    @classmethod
    def of(cls, multipliers: Tensor, multiple: int) -> "Kept":
        count = multiple * max(1, math.ceil(multipliers.count_nonzero() / multiple))
        channels = multipliers.argsort(descending=True, stable=True)[:count]
        return cls(channels, multipliers[channels])


def can_thin(trunk: nn.Module) -> bool:
    """Two or more blocks of convolution, pooling, ReLU and channel dropout, as in `kirsch2019`."""
    layers: list[Any] = list(trunk) if type(trunk) is nn.Sequential else []
    blocks = max(2, len(layers) // len(_BLOCK))
    if [type(layer) for layer in layers] != [*_BLOCK * blocks, FlattenPixels]:
        return False
    return all(block[0].groups == 1 and 0 < block[-1].p < 1 for block in _blocks(trunk))


class ThinnedTrunk:
    """Channel dropout as smaller networks. On a CPU, the same samples as `sample_outputs` gives.

    At a rate of one half, a convolution between two such layers does a quarter of its work.
    """

    @torch.no_grad()
    def __init__(self, trunk: nn.Module, samples: int, seed: int) -> None:
        first, *later = blocks = _blocks(trunk)
        self.shared = fold(first[:-1])
        with seeded(seed, torch.device("cpu")):
            drawn = [
                torch.rand(samples, convolution.out_channels).ge_(dropout.p) / (1 - dropout.p)
                for convolution, *_, dropout in blocks
            ]
        self.samples = []
        for of_first, *of_later in zip(*drawn, strict=True):
            kept = [Kept.of(of_first, 1), *(Kept.of(each, _VECTOR) for each in of_later)]
            layers = nn.Sequential()
            for block, (inputs, outputs) in zip(later, pairwise(kept), strict=True):
                layers.extend([_thinned(block[0], inputs, outputs), *block[1:-1]])
            # A product puts the channels back in their places faster than indexing does.
            widen = of_later[-1].diag()[kept[-1].channels]
            self.samples.append((kept[0].channels, fold(layers), widen))

    def __call__(self, inputs: Tensor) -> Iterator[Tensor]:
        """Each sample's features."""
        shared = self.shared(inputs).movedim(1, -1)
        for channels, network, widen in self.samples:
            pixels = shared.flatten(0, -2).index_select(1, channels).unflatten(0, shared.shape[:-1])
            yield (network(pixels.movedim(-1, 1)).movedim(1, -1) @ widen).flatten(1)


def _blocks(trunk: Any) -> list[Any]:
    return [trunk[start : start + len(_BLOCK)] for start in range(0, len(trunk) - 1, len(_BLOCK))]


def _thinned(layer: nn.Conv2d, inputs: Kept, outputs: Kept) -> nn.Conv2d:
    thin, weight = deepcopy(layer), layer.weight[outputs.channels][:, inputs.channels]
    thin.weight = nn.Parameter(weight * inputs.multipliers[:, None, None])
    if layer.bias is not None:
        thin.bias = nn.Parameter(layer.bias[outputs.channels])
    return thin
