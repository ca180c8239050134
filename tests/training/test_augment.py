import pytest
import torch

from balearn.kernels.device import seeded
from balearn.training.augment import _affine_knots, _dilate, _warp, choose_augmentation

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("name", "photographs", "mirrored"),
    [("auto", False, 0), ("auto", True, 0.5), ("digits", True, 0), ("photographs", False, 0.5),
     ("unmirrored", True, 0), ("none", True, 0)],
)  # fmt: skip
def test_only_photographs_are_mirrored(name, photographs, mirrored):
    ramps = torch.linspace(-1, 1, 16).expand(400, 3, 16, 16)
    with seeded(0, CPU):
        varied = choose_augmentation(name, (3, 16, 16), photographs)(ramps)
    falling = varied[..., :8].mean(dim=(1, 2, 3)) > varied[..., 8:].mean(dim=(1, 2, 3))
    assert falling.float().mean() == pytest.approx(mirrored, abs=mirrored / 6)
    assert len(varied.flatten(1).unique(dim=0)) == (1 if name == "none" else 400)


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 9, 20), (16,)])
@pytest.mark.parametrize("name", ["digits", "photographs"])
def test_it_stays_on_the_device_and_never_waits_for_it(name, shape):
    # Reading a value of a meta tensor raises, and so does mixing it with a CPU tensor.
    varied = choose_augmentation(name, shape, True)(torch.empty(5, *shape, device="meta"))
    assert varied.is_meta and varied.shape == (5, *shape)


def test_a_quarter_turn_of_an_oblong_image_is_rigid():
    images, zero = torch.rand(1, 2, 6, 10), torch.zeros(1)
    arguments = torch.ones(1, 2), zero, torch.zeros(1, 2)
    still, turned = (
        _warp(images, _affine_knots(images, zero + angle, *arguments), "border")
        for angle in (0, torch.pi / 2)
    )
    torch.testing.assert_close(still, images)
    torch.testing.assert_close(turned[..., 2:8], images[..., 2:8].rot90(1, (2, 3)))


def test_dilation_equals_max_pooling():
    images = torch.randn(3, 2, 5, 7)
    assert torch.equal(_dilate(images), torch.nn.functional.max_pool2d(images, 3, 1, 1))
