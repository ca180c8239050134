"""Random changes that keep an image's class, made to a whole batch on its device.

Each takes and returns standardised inputs, [n, channels, height, width], and draws from torch's
global generator.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

Augment = Callable[[Tensor], Tensor]

_KNOTS = 5  # a warp is set at this many points a side, and interpolated between them
_FEATURE_NOISE = 0.7


def choose_augmentation(name: str, shape: tuple[int, ...], photographs: bool) -> Augment:
    """What the setting `augment` means for inputs of this shape."""
    if name == "none":
        return lambda inputs: inputs
    if len(shape) == 1:
        return jitter_features
    if name == "digits" or (name == "auto" and not photographs):
        return vary_strokes
    return partial(vary_photographs, mirror=name != "unmirrored")


def jitter_features(features: Tensor) -> Tensor:
    """A frozen trunk saw each image once, so noise stands in for other views of it."""
    return features.add(torch.randn_like(features), alpha=_FEATURE_NOISE)


def vary_strokes(images: Tensor) -> Tensor:
    """Turn, stretch, slant, shift and bend; then thicken or thin. Never mirror."""
    draw = partial(_uniform, images)
    knots = _affine_knots(
        images, 0.3 * draw(), (0.2 * draw(2)).exp(), 0.25 * draw(), 0.18 * draw(2)
    )
    warped = _warp(images, knots + 0.09 * torch.randn_like(knots), "border")
    # A pixel is a large part of a stroke in a tiny image.
    amount = 0.7 * min(1, min(images.shape[2:]) / 28) ** 2 * draw(1, 1, 1)
    extreme = _dilate(warped * amount.sign()) * amount.sign()
    return _channels_last(warped.lerp(extreme, amount.abs()))


def vary_photographs(images: Tensor, mirror: bool = True) -> Tensor:
    """Turn a little, crop and mirror; then change saturation, contrast, brightness and tint."""
    draw = partial(_uniform, images)
    scale = (0.2 * draw(1) + 0.08 * draw(2) - 0.08).exp()
    if mirror:
        scale[:, 0] *= torch.where(draw() < 0, -1, 1)
    angle = 0.15 * draw()
    knots = _affine_knots(images, angle, scale, torch.zeros_like(angle), 0.2 * draw(2))
    warped = _warp(images, knots, "reflection")
    saturated = warped.mean(dim=1, keepdim=True).lerp(warped, 1 + 0.6 * draw(1, 1, 1))
    offset = 0.4 * draw(1, 1, 1) + 0.1 * draw(images.shape[1], 1, 1)
    return _channels_last(torch.addcmul(offset, saturated, (0.4 * draw(1, 1, 1)).exp()))


def _uniform(images: Tensor, *shape: int) -> Tensor:
    """From -1 to 1: [n, *shape]."""
    return images.new_empty(len(images), *shape).uniform_(-1, 1)


def _affine_knots(
    images: Tensor, angle: Tensor, scale: Tensor, shear: Tensor, shift: Tensor
) -> Tensor:
    """Where each knot looks, as (x, y) from -1 to 1: [n, 2, knots, knots]."""
    aspect = images.shape[2] / images.shape[3]  # so that a turn stays rigid in an oblong image
    cos, sin = angle.cos(), angle.sin()
    along_x = torch.stack([cos, sin / aspect], dim=1) * scale[:, :1]
    along_y = torch.stack([(shear - sin) * aspect, cos], dim=1) * scale[:, 1:]
    steps = torch.linspace(-1, 1, _KNOTS, device=images.device)
    return (
        along_x[..., None, None] * steps
        + along_y[..., None, None] * steps[:, None]
        + shift[..., None, None]
    )


def _warp(images: Tensor, knots: Tensor, padding: str) -> Tensor:
    rows, columns = (_interpolation(side, images.device) for side in images.shape[2:])
    grid = (rows @ knots @ columns.T).permute(0, 2, 3, 1)
    return functional.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def _interpolation(side: int, device: torch.device) -> Tensor:
    """Each pixel centre's linear weights on the knots: [side, knots]."""
    centres = (torch.arange(side, device=device) + 0.5) * ((_KNOTS - 1) / side)
    return (1 - (centres[:, None] - torch.arange(_KNOTS, device=device)).abs()).clamp_min(0)


def _dilate(images: Tensor) -> Tensor:
    """The largest of each 3×3 patch. With one channel, max pooling is several times slower."""
    x = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    x = x[..., 2:].maximum(x[..., :-2]).maximum(x[..., 1:-1])
    return x[:, :, 2:].maximum(x[:, :, :-2]).maximum(x[:, :, 1:-1])


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)
