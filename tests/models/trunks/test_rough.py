import pytest
import torch
from torch import nn

from balearn.backends.precision import has_eight_bits
from balearn.models.trunks import convolutional as trunks
from balearn.models.trunks.inference import Folded
from balearn.models.trunks.rough import pruned, rough_copy

pytestmark = pytest.mark.skipif(not has_eight_bits(torch.device("cpu")), reason="not x86")


def smooth_images(count, channels):
    coarse = torch.randn(count, channels, 6, 6)
    return nn.functional.interpolate(coarse, size=32, mode="bicubic")


@pytest.mark.parametrize(
    ("trunk", "channels", "prune", "most"),
    [
        (trunks.mnist, 1, False, 0.05),
        (trunks.mnist, 1, True, 0.15),
        (trunks.simplenet, 3, False, 0.1),
        (trunks.simplenet, 3, True, 0.2),
        (trunks.small, 1, False, 0.05),
        (trunks.small, 3, False, 0.05),
    ],
)
@torch.no_grad()
def test_a_trunk_is_close_to_its_float32_self_on_other_images(trunk, channels, prune, most):
    torch.manual_seed(0)
    module, (example, x) = trunk((channels, 32, 32)).eval(), smooth_images(24, channels).split(20)
    rough = rough_copy(module, example, torch.float32, prune)
    assert 1e-4 < (rough(x) - module(x)).norm() / module(x).norm() < most


@torch.no_grad()
def test_an_output_that_may_be_negative_stays_in_float32():
    module, x = nn.Sequential(nn.Conv2d(1, 32, 1), nn.Conv2d(32, 4, 3)), torch.randn(2, 1, 5, 5)
    torch.testing.assert_close(rough_copy(module, x, torch.float32, True)(x), module(x))


@pytest.mark.parametrize("padding", [0, 1])
@torch.no_grad()
def test_pruning_loses_nothing_where_half_of_the_filters_repeat_the_others(padding):
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 8, 3), nn.Conv2d(8, 5, 3, padding=padding)
    for tensor in (layers[0].weight, layers[0].bias):
        tensor[1::2] = 2 * tensor[::2]
    first, second = (Folded(layer, layer.weight, layer.bias) for layer in layers)
    example, x = torch.randn(2, 30, 1, 12, 12)
    fewer, fitted = pruned(first, second, example)
    assert len(fewer.weight) == 4
    torch.testing.assert_close(fitted(fewer(x).relu()), second(first(x).relu()), atol=0.01, rtol=0)


@torch.no_grad()
def test_blank_examples_give_finite_features():
    blank = torch.zeros(3, 1, 28, 28)
    rough = rough_copy(trunks.mnist((1, 28, 28)).eval(), blank, torch.float32, True)
    assert rough(torch.randn(2, 1, 28, 28)).isfinite().all()
