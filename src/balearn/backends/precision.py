"""Reduced precision, where it is faster and not emulated: bfloat16 and 8-bit integers."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

# Values keep to seven bits, since AVX2 adds pairs of products in 16 and would saturate.
_LEVELS = 127
_TINY = 1e-20


def has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


def has_eight_bits(device: torch.device) -> bool:
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and x86 and hasattr(torch.ops.onednn, "qconv_pointwise")


def quickest_float(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_native_bfloat16(device) else torch.float32


class Levels(NamedTuple):
    """Bytes that stand for (byte - zero) × step."""

    step: float
    zero: int

    @classmethod
    def of(cls, example: Tensor) -> "Levels":
        """The example takes seven bits. The eighth is for values up to twice as large."""
        low, high = min(example.amin().item(), 0), max(example.amax().item(), _TINY)
        step = (high - low) / _LEVELS
        return cls(step, round(-low / step))

    def encode(self, x: Tensor) -> Tensor:
        levels = (x / self.step).add_(self.zero + 0.5).clamp_(0, 255)
        return levels.to(torch.int16).to(torch.uint8)  # quicker than in one step

    def decode(self, levels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        x = levels.to(dtype)
        return (x.sub_(self.zero) if self.zero else x).mul_(self.step)


def _rounded_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """As int8, and the step of each."""
    steps = rows.abs().amax(dim=1).float().clamp_min(_TINY) / _LEVELS
    return (rows / steps[:, None]).round_().to(torch.int8), steps


class EightBitConvolution:
    """A convolution of bytes, by oneDNN's private operators.

    With `Levels` as its `outputs`, it ends in a ReLU and gives bytes. With a type, it gives floats.
    """

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        plain = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
        return plain and layer.groups == 1

    def __init__(
        self,
        layer: nn.Conv2d,
        weight: Tensor,
        bias: Tensor | None,
        inputs: Levels,
        outputs: Levels | torch.dtype,
    ) -> None:
        geometry = list(layer.stride), list(layer.padding), list(layer.dilation), 1
        # The processor multiplies four channels at once, so a lone one's columns become channels.
        is_lone = weight.shape[1] == 1 and geometry[:3] == ([1, 1], [0, 0], [1, 1])
        self.columns = weight.shape[3] if is_lone else 1
        weight = weight.transpose(1, 3) if is_lone else weight
        levels, steps = _rounded_rows(weight.flatten(1))
        packed = torch.ops.onednn.qconv_prepack(
            levels.reshape(weight.shape).contiguous(), steps, *inputs, *geometry
        )
        zeros = torch.zeros(len(weight), dtype=torch.int64)
        ending = (
            (*outputs, None, "relu") if isinstance(outputs, Levels) else (1, 0, outputs, "none")
        )
        self.arguments = *inputs, packed, steps, zeros, bias, *geometry, *ending

    def __call__(self, levels: Tensor) -> Tensor:
        if self.columns > 1:
            windows = levels[:, 0].unfold(2, self.columns, 1)
            levels = torch.stack(windows.unbind(3), dim=3).movedim(3, 1)
        return torch.ops.onednn.qconv_pointwise(levels, *self.arguments, [], "")


class EightBitProducts:
    """`x @ weight.T` for several weights, to within about 3%: [n, inputs] -> [n, weights, units].

    Each row of `x` is rounded alone, so that its neighbours change nothing.
    """

    def __init__(self, weights: Iterable[Tensor]) -> None:
        levels, steps = zip(*map(_rounded_rows, weights), strict=True)
        self.levels, self.steps = torch.cat(levels).T, torch.stack(steps)

    def __call__(self, x: Tensor) -> Tensor:
        levels, steps = _rounded_rows(x)
        sums = torch._int_mm(levels, self.levels).view(len(x), *self.steps.shape)
        return sums.float().mul_(self.steps).mul_(steps[:, None, None])
