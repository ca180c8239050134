import pytest
import torch
from torch import nn

from balearn.backends import byte_training
from balearn.backends.precision import has_native_bfloat16

CPU = torch.device("cpu")


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 5), (7, 20, 17)])
def test_the_weights_gradient_of_whole_numbers_is_exact(shape):
    generator, (images, *sides) = torch.Generator().manual_seed(0), shape
    x, gradient = (
        torch.randint(-127, 128, (images, channels, *sides), generator=generator)
        for channels in (8, 12)
    )
    expected = nn.grad.conv2d_weight(x.double(), (12, 8, 3, 3), gradient.double(), padding=1)
    found = byte_training.weight_gradient(x.to(torch.int8), gradient.to(torch.int8))
    assert torch.equal(found.double(), expected)


@pytest.mark.parametrize("faint", [-0.3, 0.02, 0.3])
def test_rounding_keeps_a_term_that_is_fainter_than_its_step(faint):
    x = torch.full((3, 64, 32, 32), faint).bfloat16()
    x[0, 0, 0, 0] = -125
    levels, step = byte_training.rounded(x)
    assert step == 1 and (levels - x.float()).abs().max() <= 1
    assert abs(levels.float().mean() - x.float().mean()) < 0.005


@pytest.fixture
def block(monkeypatch):
    if not has_native_bfloat16(CPU):
        pytest.skip("this CPU has no bfloat16")
    capabilities = dict(torch.cpu.get_capabilities()) | {"amx_bf16": False}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    torch.manual_seed(0)
    layer = nn.Conv2d(64, 96, 3, padding=1, bias=False).to(memory_format=torch.channels_last)
    x = torch.randn(4, 16, 20, 64).relu().bfloat16().movedim(-1, 1).requires_grad_()
    sparse = torch.randn(4, 96, 16, 20) * (torch.rand(4, 96, 16, 20) < 0.1)  # as after pooling

    def run(convolve, scale=1.0):
        with torch.autocast("cpu", torch.bfloat16):
            y = convolve(layer, x)
        loss = scale * (nn.BatchNorm2d(96)(y.float()) * sparse).sum()
        return y, *torch.autograd.grad(loss, [x, layer.weight])

    return run


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_the_output_and_the_gradients_are_close(block, scale):
    exact, quick = (block(way, scale) for way in (nn.Conv2d.__call__, byte_training.train_in_bytes))
    for expected, found in zip(exact, quick, strict=True):
        assert 0 < (found - expected).double().norm() < 0.06 * expected.double().norm()


def test_no_gradient_stays_none_and_a_diverged_one_stays_diverged(block):
    assert not any(each.any() for each in block(byte_training.train_in_bytes, 0)[1:])
    assert block(byte_training.train_in_bytes, torch.nan)[2].isnan().all()
