"""Training a large convolution in 8 bits: its output, and its two gradients.

Rounding is unbiased, so it only adds noise, and far less of it than dropout does.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from balearn.backends.precision import EightBitConvolution, Levels, has_eight_bits

_LEAST_CHANNELS, _LEAST_PIXELS = 64, 256  # below these, rounding costs more than it saves
_LEVELS = 125  # two are spare, for the dither and for bfloat16's own rounding
_BYTE_ZERO = 128
_CHUNK_VALUES, _CHUNK_PIXELS = 2**17, 2048  # which stay in the cache
_DITHER_STRIDE = 4099  # a prime, so that each chunk gets another stretch of it


def train_in_bytes(layer: nn.Module, x: Tensor) -> Tensor:
    """`layer(x)` under bfloat16's autocast. Most layers are left as they are."""
    if type(layer) is nn.Conv2d and x.dtype == torch.bfloat16 and _pays(layer, x):
        return _Convolution.apply(x, layer.weight, layer)
    return layer(x)


def _pays(layer: nn.Conv2d, x: Tensor) -> bool:
    keeps_size = (layer.kernel_size, layer.padding, layer.stride) == ((3, 3), (1, 1), (1, 1))
    large = layer.in_channels >= _LEAST_CHANNELS and math.prod(x.shape[2:]) >= _LEAST_PIXELS
    # With AMX, products are so cheap that rounding would outweigh them.
    has_amx = torch.cpu.get_capabilities().get("amx_bf16", False)
    return keeps_size and large and layer.bias is None and has_eight_bits(x.device) and not has_amx


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, layer: nn.Conv2d) -> Tensor:
        levels, step = rounded(x)
        context.save_for_backward(levels, step, weight)
        context.layer = layer
        return _convolve(layer, levels, step, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, x_step, weight = context.saved_tensors
        levels, step = rounded(gradient)
        by_input = _convolve(context.layer, levels, step, weight.transpose(0, 1).flip(2, 3))
        return by_input, weight_gradient(x, levels) * (x_step * step), None


def _convolve(layer: nn.Conv2d, levels: Tensor, step: Tensor, weight: Tensor) -> Tensor:
    """All eight bits are safe here, since a CPU that has bfloat16 does not saturate."""
    inputs = Levels(step.item(), _BYTE_ZERO)
    convolution = EightBitConvolution(layer, weight, None, inputs, torch.bfloat16)
    return convolution(levels.view(torch.uint8) ^ _BYTE_ZERO)


def rounded(x: Tensor) -> tuple[Tensor, Tensor]:
    """Images as channels-last int8, and their step.

    Batch norm spreads a faint term over a whole gradient. Plain rounding would drop it, and put the
    weights' gradient out by a quarter. So noise is added first, which makes rounding unbiased.
    """
    pixels = x.movedim(1, -1).contiguous()
    low, high = pixels.aminmax()
    step = torch.maximum(-low, high).float().clamp_min(1e-20) / _LEVELS
    levels, scale = torch.empty_like(pixels, dtype=torch.int8), 1 / step.item()
    chunks = (each.view(-1).split(_CHUNK_VALUES) for each in (pixels, levels))
    for number, (values, into) in enumerate(zip(*chunks, strict=True)):
        noise = _dither()[number * _DITHER_STRIDE % _CHUNK_VALUES :][: len(values)]
        into.copy_(noise.add(values, alpha=scale).round_())
    return levels.movedim(-1, 1), step


@cache
def _dither() -> Tensor:
    """From -0.5 to 0.5, in as many even steps as bfloat16 holds exactly."""
    order = torch.randperm(2 * _CHUNK_VALUES, generator=torch.Generator().manual_seed(0))
    return ((order % 256 - 127.5) / 256).bfloat16()


def weight_gradient(x: Tensor, gradient: Tensor) -> Tensor:
    """Of a padded 3×3 convolution, from its input and its output's gradient, both int8.

    With all pixels in one list, a neighbour is a fixed distance away. So three copies of `x`, a row
    apart, times three of `gradient`, a column apart, give all nine taps in one product.
    """
    rows, columns = _neighbours(x, x.shape[3] + 1), _neighbours(gradient, 1)
    sums = torch.zeros(3 * gradient.shape[1], 3 * x.shape[1])
    for left, right in zip(columns.split(_CHUNK_PIXELS), rows.split(_CHUNK_PIXELS), strict=True):
        sums += torch._int_mm(left.contiguous().flatten(1).T, right.flatten(1)).float()
    return sums.view(3, -1, 3, x.shape[1]).flip(0).permute(1, 3, 2, 0)


def _neighbours(x: Tensor, distance: int) -> Tensor:
    """[pixels, before, itself and after, channels], with zeros after each row and each image."""
    images, channels, height, width = x.shape
    pixels = x.new_zeros(images * (height + 1) * (width + 1) + 2 * distance, channels)
    grid = pixels[distance:-distance].view(images, height + 1, width + 1, channels)
    grid[:, :height, :width] = x.movedim(1, -1)
    return pixels.unfold(0, 2 * distance + 1, 1)[..., ::distance].mT
