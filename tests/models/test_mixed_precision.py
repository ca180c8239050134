from dataclasses import replace
from unittest.mock import Mock

import networks
import pytest
import torch

from balearn.backends import byte_training
from balearn.backends.precision import has_eight_bits, has_native_bfloat16
from balearn.models import network as network_module
from balearn.models.prediction import HeadPredictor
from balearn.training.epochs import Adam, Epochs

CPU = torch.device("cpu")
IMAGES, ALL = networks.images(130, (20, 20, 1)), torch.arange(130)


def build(base="mcdo", trunk="mnist", precision="auto"):
    spec = replace(networks.spec(base, trunk, (1, 20, 20)), precision=precision)
    network = spec.build(networks.defaults(base), 0)
    with torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(0)
        for _ in range(30):  # so that batch norm's statistics suit the images
            network(IMAGES.take(ALL[:8]))
    return network


def test_only_auto_mixes_and_only_on_the_measured_trunks():
    assert build().mixed
    assert not any(build(precision=other).mixed for other in ("float32", "bfloat16"))
    assert not build(trunk="small").mixed
    assert not build().to("meta").is_reduced


@pytest.mark.skipif(not has_native_bfloat16(CPU), reason="no bfloat16")
@pytest.mark.parametrize("base", ["classical", "mcdo", "vgdo", "bbb"])
@pytest.mark.parametrize("sampling", ["exact", "joint"])
def test_each_sample_is_float32s_but_for_rounding(base, sampling):
    reduced, exact = (
        HeadPredictor([build(base, precision=precision)], 8, 0).probs(IMAGES, ALL, sampling)
        for precision in ("auto", "float32")
    )
    assert reduced.dtype == torch.float32
    assert 0 < (reduced - exact).norm() < 0.03 * (exact - exact.mean(dim=0)).norm()


@pytest.mark.parametrize("base", ["classical", "mcdo", "vgdo", "bbb"])
def test_a_processor_without_bfloat16_predicts_in_float32(base, monkeypatch):
    monkeypatch.setattr(network_module, "has_native_bfloat16", lambda device: False)
    auto, exact = (HeadPredictor([build(base, precision=p)], 8, 0) for p in ("auto", "float32"))
    assert torch.equal(auto.probs(IMAGES, ALL), exact.probs(IMAGES, ALL))


@pytest.mark.skipif(not has_eight_bits(CPU), reason="not x86")
@pytest.mark.parametrize("base", ["classical", "mcdo", "vgdo", "bbb"])
@pytest.mark.parametrize("sampling", ["screen", "mean_screen"])
def test_every_model_has_a_screen_that_follows_it(base, sampling):
    predictor = HeadPredictor([build(base)], 40, 0)
    rough, exact = (predictor.probs(IMAGES, ALL, way).mean(dim=1) for way in (sampling, "exact"))
    assert predictor.can_screen
    assert 0 < (rough - exact).norm() < 0.7 * (exact - exact.mean(dim=0)).norm()


@pytest.mark.parametrize(("precision", "layers"), [("auto", 6), ("bfloat16", 0), ("float32", 0)])
def test_only_auto_rounds_the_gradients_of_simplenets_large_layers(precision, layers, monkeypatch):
    if not has_native_bfloat16(CPU) or torch.cpu.get_capabilities().get("amx_bf16"):
        pytest.skip("this CPU rounds no gradient")
    monkeypatch.setattr(
        byte_training, "weight_gradient", spy := Mock(wraps=byte_training.weight_gradient)
    )
    spec = replace(networks.spec("mcdo", "simplenet", (3, 32, 32)), precision=precision)
    network = spec.build(networks.defaults("mcdo"), 0)
    inputs, labels = torch.randn(2, 32, 32, 3).movedim(-1, 1), torch.arange(2)
    optimiser = Adam(network.parameters(), 1e-3)
    Epochs(network, optimiser, inputs, labels, 2, reduced=precision == "bfloat16").run()
    assert spy.call_count == layers and all(mean.any() for mean in optimiser.means[:3])


def test_the_trunks_quick_dropout_drops_single_values_at_its_rate():
    torch.manual_seed(0)
    dropped = network_module._dropout(torch.ones(8, 16, 16, 32).movedim(-1, 1), 0.1)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert (dropped.mean(dim=(0, 2, 3)) - 1).abs().max() < 0.03
