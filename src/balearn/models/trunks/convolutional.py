"""Trunks: each takes (channels, height, width) and returns a module from images to features."""

from torch import Tensor, nn

Shape = tuple[int, ...]

_LARGEST_SIDE = 80  # past this, images are averaged down first
_GRID = 3


class FlattenPixels(nn.Module):
    """Flatten pixel by pixel, which for channels-last tensors copies nothing."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class GlobalMaxPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.amax(dim=(2, 3))


def convolution(
    inputs: int, filters: int, kernel: int, padding: int = 0, *, pool: bool = False
) -> list[nn.Module]:
    """Convolution, batch norm and ReLU. Batch norm would cancel a bias, so there is none."""
    layers = [
        nn.Conv2d(inputs, filters, kernel, padding=padding, bias=False),
        nn.BatchNorm2d(filters),
    ]
    # Max pooling and ReLU commute, and this order leaves ReLU a quarter of the work.
    return [*layers, *([nn.MaxPool2d(2)] if pool else []), nn.ReLU(inplace=True)]


def mnist(shape: Shape) -> nn.Module:
    return nn.Sequential(
        *convolution(shape[0], 32, 4), *convolution(32, 32, 4, pool=True), FlattenPixels()
    )


def digits(shape: Shape) -> nn.Module:
    """The MNIST trunk, cut down for 8×8 images."""
    return nn.Sequential(
        *convolution(shape[0], 16, 3, 1), *convolution(16, 16, 3, 1, pool=True), FlattenPixels()
    )


def simplenet(shape: Shape) -> nn.Module:
    """SimpleNet (Hasanpour et al. 2016), as the thesis changes it."""
    blocks = [(64, 128, 128, 128), (128, 128, 256), (256, 256), (512,), (2048, 256), (256,)]
    layers: list[nn.Module] = []
    inputs = shape[0]
    for number, block in enumerate(blocks):
        kernel, last_block = 3 if number < 4 else 1, number == len(blocks) - 1
        for position, filters in enumerate(block, 1):
            pool = position == len(block) and not last_block
            layers += convolution(inputs, filters, kernel, kernel // 2, pool=pool)
            inputs = filters
        layers.append(GlobalMaxPool() if last_block else nn.Dropout(0.1))
    return nn.Sequential(*layers)


def kirsch2019(shape: Shape) -> nn.Module:
    """That of BatchBALD's experiments. Dropping a channel commutes with pooling and ReLU.

    It comes last here, so that all samples share the first block's work.
    """
    layers: list[nn.Module] = []
    for inputs, filters in ((shape[0], 32), (32, 64)):
        layers += [nn.Conv2d(inputs, filters, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout2d(0.5)]
    return nn.Sequential(*layers, FlattenPixels())


def identity(shape: Shape) -> nn.Module:
    """For inputs that are features already."""
    return nn.Sequential(nn.Flatten())


def small(shape: Shape) -> nn.Module:
    """It trains in seconds on a CPU, for images of any size.

    It halves the image to about 8 pixels a side. Colour images get one more stage.
    """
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
