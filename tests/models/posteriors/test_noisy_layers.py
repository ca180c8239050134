import math
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from torch import distributions, nn
from torch.distributions import Normal

from balearn.models.network import one_step
from balearn.models.posteriors.bbb import LearnedGaussian, softplus
from balearn.models.posteriors.mcdo import Dropout
from balearn.models.posteriors.vgdo import kingma_kl, molchanov_kl, variational_dropout


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def wide_bbb(layer, **options):
    posterior = LearnedGaussian(layer, 0.7, **options)
    posterior.rho.data.uniform_(-2, 0)
    return posterior


def test_softplus_is_torchs():
    rho = torch.linspace(-60, 100, 801)
    exact = torch.logaddexp(rho.double(), torch.zeros(()))
    torch.testing.assert_close(softplus(rho), exact.float(), rtol=1e-6, atol=0)


@pytest.mark.parametrize("step", [one_step, nullcontext])
def test_bbbs_gradients_are_autograds_of_the_closed_forms(step):
    layer = wide_bbb(nn.Linear(6, 4)).double()
    weights, parameters = torch.rand(4, 6), [layer.rho, layer.weight]
    sigma = nn.functional.softplus(layer.rho)
    kl = torch.distributions.kl_divergence(Normal(layer.weight, sigma), Normal(0, layer.strength))
    expected = torch.autograd.grad((weights * sigma**2).sum() + 0.3 * kl.sum(), parameters)
    with step():
        loss = (weights * layer.variance()).sum() + 0.3 * layer.kl()
    torch.testing.assert_close(torch.autograd.grad(loss, parameters), expected)
    layer.rho.data.fill_(0)
    torch.testing.assert_close(layer.variance().max().item(), math.log(2) ** 2)


def test_bbb_starts_at_rho_minus_five():
    deviation = LearnedGaussian(nn.Linear(2, 2), 1.0).variance().sqrt()
    torch.testing.assert_close(deviation, torch.full((2, 2), math.log1p(math.exp(-5))))


@pytest.mark.parametrize("layer", [nn.Linear(7, 5), nn.Conv2d(2, 3, 3)])
def test_gaussian_kl_is_summed_over_weights(layer):
    posterior = wide_bbb(layer)
    normal = distributions.Normal(posterior.weight, posterior.variance().sqrt())
    expected = distributions.kl_divergence(normal, distributions.Normal(0, 0.7)).sum()
    torch.testing.assert_close(posterior.kl(), expected)


@torch.no_grad()
def test_mixture_kl_is_the_integral():
    options = {"prior": "mixture", "wide_share": 0.25, "narrow_sigma": 0.05}
    posterior = LearnedGaussian(nn.Linear(500, 400), 0.7, **options)
    posterior.weight.fill_(0.1)
    posterior.rho.fill_(-2)
    q = stats.norm(0.1, math.log1p(math.exp(-2)))
    w = np.linspace(-2, 2, 20001)
    prior = 0.25 * stats.norm.pdf(w, 0, 0.7) + 0.75 * stats.norm.pdf(w, 0, 0.05)
    expected = integrate.simpson(q.pdf(w) * (q.logpdf(w) - np.log(prior)), x=w)
    assert posterior.kl().item() / 200_000 == pytest.approx(expected, abs=0.01)


def true_dropout_kl(alpha):
    """Up to a constant: -ln(α)/2 + E ln|ε|, for ε ~ N(1, α)."""
    deviation = math.sqrt(alpha)
    limits = 1 - 9 * deviation, 1 + 9 * deviation
    density = stats.norm(1, deviation).pdf
    mean = integrate.quad(lambda e: density(e) * math.log(abs(e)), *limits, points=[0], limit=200)
    return mean[0] - 0.5 * math.log(alpha)


@pytest.mark.parametrize(
    ("kl", "alphas", "within"),
    [(kingma_kl, [0.05, 0.1, 0.3, 0.6, 1], 0.04), (molchanov_kl, [0.05, 0.3, 1, 5, 100], 0.02)],
)
def test_dropout_kl_follows_the_integral_and_falls_as_alpha_rises(kl, alphas, within):
    fitted = kl(torch.tensor(alphas).log()).numpy()
    true = np.array([true_dropout_kl(alpha) for alpha in alphas])
    assert (np.diff(fitted) < 0).all()
    assert fitted - fitted[-1] == pytest.approx(true - true[-1], abs=within)


@pytest.mark.parametrize(("per", "count"), [("layer", 7), ("neuron", 7), ("weight", 35)])
def test_dropout_kl_is_counted_once_per_noise_variable(per, count):
    a = 0.3
    one = -(
        0.5 * math.log(a) + 1.16145124 * (a - 1) - 1.50204118 * (a**2 - 1) + 0.58629921 * (a**3 - 1)
    )
    assert variational_dropout(nn.Linear(7, 5), a, per).kl().item() == pytest.approx(
        count * one, 1e-5
    )


def test_alpha_stays_at_most_one_and_can_come_back():
    posterior = variational_dropout(nn.Linear(7, 5), 0.3)
    posterior.log_alpha.data.fill_(2)
    assert posterior.alpha().max() == 1
    posterior(torch.randn(9, 7)).square().sum().backward()
    assert posterior.log_alpha.max() == 0
    assert posterior.log_alpha.grad.abs().min() > 0


def bbb_case(**options):
    return lambda layer: (posterior := wide_bbb(layer, **options), softplus(posterior.rho) ** 2)


LINEAR, CONVOLUTION = ((nn.Linear, 6, 3), (6,)), ((nn.Conv2d, 4, 2, 1), (4, 1, 1))
GROUPED = ((nn.Conv2d, 4, 2, 1, 1, 0, 1, 2), (4, 1, 1))


@pytest.mark.parametrize(
    ("case", "make"),
    [
        (LINEAR, lambda layer: (Dropout(layer, 0.3), layer.weight**2 * 0.3 / 0.7)),
        (CONVOLUTION, lambda layer: (Dropout(layer, 0.3), layer.weight**2 * 0.3 / 0.7)),
        (GROUPED, lambda layer: (Dropout(layer, 0.3), layer.weight**2 * 0.3 / 0.7)),
        (LINEAR, lambda layer: (variational_dropout(layer, 0.4, "layer"), layer.weight**2 * 0.4)),
        (LINEAR, lambda layer: (variational_dropout(layer, 0.4), layer.weight**2 * 0.4)),
        (LINEAR, lambda layer: (variational_dropout(layer, 0.4, "weight"), layer.weight**2 * 0.4)),
        (LINEAR, bbb_case()),
        (CONVOLUTION, bbb_case()),
        (LINEAR, bbb_case(sampling="weights")),
    ],
)
@torch.no_grad()
def test_training_noise_and_drawn_weights_have_the_closed_form_moments(case, make):
    (kind, *arguments), shape = case
    posterior, weight_variance = make(layer := kind(*arguments))
    x = torch.randn(1, *shape)
    mean, variance = layer(x)[0], posterior.transform(x**2, weight_variance)[0]
    drawn = [posterior.transform(x, weight, layer.bias) for weight in posterior.draw(3000, None)]
    for outputs in (torch.cat(drawn), torch.cat([posterior(x) for _ in range(3000)])):
        assert ((outputs.mean(dim=0) - mean).abs() < 0.08 * variance.sqrt()).all()
        torch.testing.assert_close(outputs.var(dim=0), variance, rtol=0.12, atol=0)
    torch.testing.assert_close(posterior.eval()(x)[0], mean)


@pytest.mark.parametrize(("sampling", "shared"), [("weights", True), ("local", False)])
def test_weight_sampling_shares_one_draw_across_the_batch(sampling, shared):
    first, second = wide_bbb(nn.Linear(4, 3), sampling=sampling)(torch.ones(2, 4))
    assert torch.allclose(first, second) == shared
