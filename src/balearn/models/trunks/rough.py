"""A rough and quick copy of a trunk, to screen a pool with. It is fitted to a few examples."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from balearn.backends.precision import EightBitConvolution, Levels
from balearn.models.trunks.convolutional import FlattenPixels, GlobalMaxPool
from balearn.models.trunks.inference import Folded, Operation, halve, in_turn, operations_of

_TAKE_BYTES = (nn.ReLU, nn.Dropout, FlattenPixels, GlobalMaxPool)
_PATCH_STRIDE = 2  # neighbouring patches tell much the same
_RIDGE = 1e-4  # times the mean variance


def rough_copy(trunk: nn.Module, example: Tensor, dtype: torch.dtype, prune: bool) -> Operation:
    """It gives features of `dtype`."""
    operations = list(operations_of(trunk, torch.float32))
    match operations:
        case [Folded() as first, nn.ReLU() as relu, Folded() as second, *rest] if prune:
            first, second = pruned(first, second, example)
            operations = [first, relu, second, *rest]
    return partial(in_turn, _in_eight_bits(operations, example, dtype))


def pruned(first: Folded, second: Folded, example: Tensor) -> tuple[Folded, Folded]:
    """Two convolutions around a ReLU, with half of the channels between them.

    A first layer has more filters than each has inputs, so half can stand for the rest. The second
    is fitted again by least squares (He, Zhang and Sun 2017).
    """
    between, layer = first(example).relu_(), second.layer
    assert not isinstance(layer.padding, str)
    kept = _telling_channels(between, second.weight)
    patches = functional.unfold(
        between[:, kept], layer.kernel_size, padding=layer.padding, stride=_PATCH_STRIDE
    )
    wanted = second(between)[..., ::_PATCH_STRIDE, ::_PATCH_STRIDE].flatten(2)
    inputs, outputs = (each.mT.flatten(0, 1) for each in (patches, wanted))
    centred = inputs - inputs.mean(dim=0)
    gram = (centred.T @ centred).double()
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-12)
    weight = torch.linalg.solve(gram, (centred.T @ outputs).double()).float()
    bias = outputs.mean(dim=0) - inputs.mean(dim=0) @ weight
    return (
        Folded(first.layer, first.weight[kept], first.bias[kept]),
        Folded(layer, weight.T.reshape(-1, len(kept), *layer.kernel_size), bias),
    )


def _telling_channels(values: Tensor, next_weight: Tensor) -> list[int]:
    """Half of them, each explaining the most of what the next layer still misses."""
    unexplained = values.movedim(1, -1).flatten(0, 2).T.cov().double()
    reads = next_weight.transpose(0, 1).flatten(1).double()
    importance, kept = reads @ reads.T, list[int]()
    floor = _RIDGE * unexplained.diagonal().mean() + 1e-12
    for _ in range(len(reads) // 2):
        variances = unexplained.diagonal() + floor
        gains = (unexplained @ importance * unexplained).sum(dim=1) / variances
        gains[kept] = -torch.inf
        kept.append(best := int(gains.argmax()))
        unexplained = unexplained - unexplained[best].outer(unexplained[best]) / variances[best]
    return kept


def _in_eight_bits(exact: list[Operation], x: Tensor, dtype: torch.dtype) -> list[Operation]:
    """Convolutions before a ReLU take and give bytes, which are scaled to suit `x`."""
    operations, levels = list[Operation](), None  # no levels, while the values are floats
    for position, operation in enumerate(exact):
        output = operation(x)
        if (
            isinstance(operation, Folded)
            and EightBitConvolution.suits(operation.layer)
            and _rectifies(exact[position + 1 :])
        ):
            if (inputs := levels) is None:
                inputs = Levels.of(x)
                operations.append(inputs.encode)
            folded = operation.layer, operation.weight, operation.bias
            levels = Levels.of(output.relu())
            operations.append(EightBitConvolution(*folded, inputs, levels))
        elif levels and not (operation is halve or type(operation) in _TAKE_BYTES):
            operations += [levels.decode, operation]
            levels = None
        elif not (levels and type(operation) is nn.ReLU):
            operations.append(operation)
        x = output
    return operations + ([partial(levels.decode, dtype=dtype)] if levels else [])


def _rectifies(following: list[Operation]) -> bool:
    rest = (each for each in following if each is not halve and type(each) is not nn.MaxPool2d)
    return type(next(rest, None)) is nn.ReLU
