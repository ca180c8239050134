"""Matrix products and convolutions, by the fastest route that this machine has."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Below this many multiplications, oneDNN's set-up costs more than it saves.
_LARGE = 1 << 22
_LEAST_COLUMNS = 2  # a product with one column costs as much, in reading `x`
# A private operator. The public way to oneDNN copies its tensors, and is up to 1.7 times slower.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)

MASKS_TOGETHER = 4  # more would make products too narrow to be quick
_LEAST_IMAGES, _LEAST_INPUTS = 128, 1024


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`. On some CPUs oneDNN does this twice as fast as torch's BLAS."""
    tensors = (x, weight) if bias is None else (x, weight, bias)
    if (
        _HAS_ONEDNN
        and x.numel() * max(len(weight), _LEAST_COLUMNS) >= _LARGE
        and all(t.is_cpu and t.dtype == torch.float32 for t in tensors)
        and torch.backends.mkldnn.enabled
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_compiling()
    ):
        if not (torch.is_grad_enabled() and any(t.requires_grad for t in tensors)):
            return _product(x, weight.contiguous(), None if bias is None else bias.contiguous())
        if x.dim() == 2 and bias is None:
            return _Product.apply(x.contiguous(), weight.contiguous())
    return functional.linear(x, weight, bias)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        x, weight = context.saved_tensors
        by_input = (
            _product(gradient.contiguous(), weight.T) if context.needs_input_grad[0] else None
        )
        return by_input, _product(gradient.T.contiguous(), x.T)


def convolve(layer: nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """What `layer` would give with other weights."""
    padding: Any = layer.padding
    if layer.padding_mode != "zeros":
        x, padding = functional.pad(x, _margins(layer), layer.padding_mode), 0
    return functional.conv2d(x, weight, bias, layer.stride, padding, layer.dilation, layer.groups)


def _margins(layer: nn.Conv2d) -> list[int]:
    """Left, right, top and bottom."""
    if layer.padding == "valid":
        return [0, 0, 0, 0]
    if layer.padding == "same":
        totals = [d * (k - 1) for d, k in zip(layer.dilation, layer.kernel_size, strict=True)]
    else:
        totals = [2 * int(side) for side in layer.padding]
    return [margin for total in reversed(totals) for margin in (total // 2, total - total // 2)]


def sharing_pays(features: Tensor, samples: int) -> bool:
    """A GPU would spend more on launching the small products than on one large one."""
    images, inputs = features.shape
    large = images >= _LEAST_IMAGES and inputs >= _LEAST_INPUTS and samples >= MASKS_TOGETHER
    return large and features.is_cpu


class MaskedProducts:
    """A layer's output under many dropout masks, for a small part of the multiplications.

    Four masks sort the inputs into 16 kinds, by which of the four drop them. There is one product
    for each kind, and each mask's output is the whole less the kinds that it drops.
    """

    def __init__(self, weight: Tensor, masks: Tensor) -> None:
        """`weight` is [units, inputs], and `masks` is boolean [samples, inputs]."""
        self.weight, self.samples = weight, len(masks)
        self.groups = [_Group(weight, some) for some in masks.split(MASKS_TOGETHER)]

    def __call__(self, features: Tensor) -> Tensor:
        """[n, inputs] -> [samples, units, n]."""
        by_input = features.to(self.weight.dtype).T.contiguous()
        whole = self.weight @ by_input
        dropped = whole.new_empty(self.samples, *whole.shape)
        for group, output in zip(self.groups, dropped.split(MASKS_TOGETHER), strict=True):
            parts = whole.new_empty(len(group.inputs), *whole.shape)
            for inputs, weight, part in zip(group.inputs, group.weights, parts, strict=True):
                torch.mm(weight, by_input.index_select(0, inputs), out=part)
            torch.mm(group.drops, parts.flatten(1), out=output.flatten(1))
        return dropped.float().neg_().add_(whole.float())


class _Group:
    def __init__(self, weight: Tensor, masks: Tensor) -> None:
        bits = torch.arange(len(masks))[:, None]
        kind_of_input = ((~masks).long() << bits).sum(dim=0)
        kinds = (kinds := kind_of_input.unique())[kinds > 0]
        self.inputs = [(kind_of_input == kind).nonzero()[:, 0] for kind in kinds]
        self.weights = [weight.index_select(1, inputs) for inputs in self.inputs]
        self.drops = (kinds >> bits & 1).to(weight.dtype)  # [masks, kinds]
