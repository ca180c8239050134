"""The matrix product, by the fastest route that this machine has."""

import torch
from torch import Tensor
from torch.nn import functional

# Below this many multiplications, oneDNN's set-up costs more than it saves.
_LARGE = 1 << 22
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`. On some CPUs oneDNN does this twice as fast as torch's BLAS."""
    tensors = (x, weight) if bias is None else (x, weight, bias)
    if (
        _HAS_ONEDNN
        and x.numel() * len(weight) >= _LARGE
        and all(t.is_cpu and t.dtype == torch.float32 for t in tensors)
        and not (torch.is_grad_enabled() and any(t.requires_grad for t in tensors))
        and torch.backends.mkldnn.enabled
        and not torch.is_autocast_enabled("cpu")
    ):
        bias = None if bias is None else bias.contiguous()
        return torch.ops.mkldnn._linear_pointwise(x, weight.contiguous(), bias, "none", [], "")
    return functional.linear(x, weight, bias)
