"""A trunk that trains in seconds on a CPU, for images of any size."""

from torch import nn

from balearn.models.trunks.convolutional import FlattenPixels, Shape

_LARGEST_SIDE = 80  # past this, images are averaged down first
_GRID = 3


def _block(
    inputs: int, filters: int, kernel: int = 3, stride: tuple[int, int] = (1, 1)
) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, filters, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(filters),
        nn.ReLU(inplace=True),
    ]


def _halving(width: float) -> tuple[int, int]:
    # A stride across one column changes nothing, but on AVX-512 it makes oneDNN's bfloat16 weight
    # gradient read uninitialised memory.
    return 2, 2 if width > 1 else 1


def _pooled_block(inputs: int, filters: int) -> list[nn.Module]:
    # Pooling first leaves batch norm and ReLU a quarter of the work.
    convolution, *rest = _block(inputs, filters)
    return [convolution, nn.MaxPool2d(2, ceil_mode=True), *rest]


def small(shape: Shape) -> nn.Module:
    """Halve the image to about 8 pixels a side. Colour images get one more stage."""
    channels, side = shape[0], max(shape[1:])
    width: float = shape[2]
    layers: list[nn.Module] = []
    if side > _LARGEST_SIDE:
        factor = -(-side // _LARGEST_SIDE)
        layers.append(nn.AvgPool2d(factor, ceil_mode=True))
        side //= factor
        width /= factor
    if side > 16:
        layers += _block(channels, 32, 5, _halving(width))
        width /= 2
    else:
        layers += _block(channels, 32)
    if side > 40:
        layers += _block(32, 32, stride=_halving(width))
        width /= 2
    if channels == 1:
        layers += [*_block(32, 64, stride=_halving(width)), *_block(64, 64)]
        layers.append(nn.AdaptiveMaxPool2d(_GRID))
    else:
        layers += [*_pooled_block(32, 64), *_block(64, 64), *_pooled_block(64, 128)]
        layers.append(nn.AdaptiveAvgPool2d(2))
    return nn.Sequential(*layers, FlattenPixels())
