import pytest
import torch
from torch import nn
from torch.nn import functional

from balearn.backends import precision
from balearn.backends.precision import Levels

pytestmark = pytest.mark.skipif(not precision.has_eight_bits(torch.device("cpu")), reason="not x86")


@pytest.mark.parametrize("geometry", [{}, {"padding": 1, "stride": 2}, {"dilation": 2}])
@pytest.mark.parametrize(("least", "zero"), [(0, 0), (0, 40), (127, 0)])
@pytest.mark.parametrize("channels", [1, 32])
def test_a_convolution_of_whole_numbers_is_right_to_the_level(geometry, least, zero, channels):
    generator, layer = torch.Generator().manual_seed(0), nn.Conv2d(channels, 8, (3, 4), **geometry)
    x = torch.randint(least, 128, (3, channels, 7, 9), generator=generator).float() - zero
    weight = torch.randint(2 * least - 127, 128, layer.weight.shape, generator=generator).float()
    weight[:, 0, 0, 0], bias = 127, 1000 * torch.arange(8.0)
    expected = functional.conv2d(x, weight, bias, **geometry).relu()
    inputs, outputs = Levels(1.0, zero), Levels.of(expected)
    found = precision.EightBitConvolution(layer, weight, bias, inputs, outputs)(inputs.encode(x))
    torch.testing.assert_close(outputs.decode(found), expected, atol=0.51 * outputs.step, rtol=0)


def test_levels_hold_zero_exactly_and_values_beyond_the_example():
    levels = Levels.of(torch.tensor([-1.0, 3.0]))
    x = torch.linspace(-1, 6.9, 80)
    assert (levels.decode(levels.encode(x)) - x).abs().max() <= 0.501 * levels.step
    assert levels.decode(levels.encode(torch.zeros(1))) == 0
    assert levels.encode(torch.tensor([-50.0, 50.0])).tolist() == [0, 255]


@pytest.mark.skipif(not precision.has_native_bfloat16(torch.device("cpu")), reason="no bfloat16")
def test_products_are_close_whatever_the_other_rows_are():
    torch.manual_seed(0)
    weights, x = torch.randn(3, 8, 500) * torch.rand(3, 8, 1), torch.rand(20, 500)
    x[0] *= 1000
    products, expected = (
        precision.EightBitProducts(weights),
        torch.einsum("ni,tui->ntu", x, weights),
    )
    assert ((products(x) - expected).norm(dim=(1, 2)) / expected.norm(dim=(1, 2))).max() < 0.03
    assert torch.equal(products(x[1:]), products(x)[1:])
