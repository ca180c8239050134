import numpy as np
import own_methods
import pytest
import torch
from sklearn.datasets import load_digits

import balearn
from balearn.models.posteriors.laplace import Gaussian, prior_precision, with_bias

GENERATOR = torch.Generator()


@pytest.fixture
def exact():
    """Where every image has the same probabilities, the curvature is a Kronecker product."""
    features = torch.randn(9, 2, generator=GENERATOR.manual_seed(0), dtype=torch.float64)
    weights = torch.tensor([[0, 0, 1.0], [0, 0, -0.5], [0, 0, 0.2]], dtype=torch.float64)

    def loss(weights):
        logits = with_bias(features) @ weights.T
        return torch.nn.functional.cross_entropy(logits, torch.arange(9) % 3, reduction="sum")

    hessian = torch.autograd.functional.hessian(loss, weights).view(9, 9)
    prior = prior_precision(torch.linalg.eigvalsh(hessian).clamp_min(0), 1.29)
    gaussian = Gaussian.fit(features, (with_bias(features) @ weights.T).softmax(dim=1), 1.29)
    return gaussian, torch.linalg.inv(hessian + prior * torch.eye(9)), hessian, prior


def test_the_gaussian_inverts_the_hessian_and_its_samples_follow_it(exact):
    gaussian, expected, *_ = exact
    axes = torch.kron(gaussian.class_axes.contiguous(), gaussian.feature_axes.contiguous())
    torch.testing.assert_close(axes * gaussian.variances.flatten() @ axes.T, expected)
    drawn = Gaussian(*(part.float() for part in gaussian)).draw(40_000, GENERATOR).flatten(1)
    torch.testing.assert_close(drawn.T.cov().double(), expected, atol=0.03 * expected.max(), rtol=0)


def test_the_prior_maximises_the_marginal_likelihood(exact):
    *_, hessian, prior = exact

    def evidence(precision):
        spread = torch.logdet(hessian + precision * torch.eye(9)) - 9 * np.log(precision)
        return float(-precision * 1.29 - spread)

    assert prior == pytest.approx(max(np.geomspace(0.01, 100, 2000), key=evidence), rel=0.01)


def test_the_covariance_is_that_of_the_centred_logits(exact):
    gaussian, weights_covariance, *_ = exact
    features = torch.randn(4, 2, generator=GENERATOR, dtype=torch.float64)
    by_class = [
        (jacobian := torch.kron(row[None], with_bias(features))) @ weights_covariance @ jacobian.T
        for row in torch.eye(3, dtype=torch.float64) - 1 / 3
    ]
    torch.testing.assert_close(gaussian.covariance(features, features), sum(by_class) / 3)


def no_dropout(classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, classes))


@pytest.mark.parametrize("code", [{}, {"network": no_dropout}])
def test_it_centres_on_the_trained_network_and_is_saved(tmp_path, code):
    x, y = load_digits().images[:60], load_digits().target
    same = {"recipe": own_methods.train, "loop": {"samples": 3000}} | code
    learner = balearn.Learner(x, models="laplace", functions="bald", **same).teach(
        range(30), y[:30]
    )
    plain = balearn.Learner(x, models="classical", **same).teach(range(30), y[:30])
    drawn = learner.sample_logits(at=range(30, 34))
    error = drawn.mean(axis=1) - plain.sample_logits(at=range(30, 34))[:, 0]
    assert (np.abs(error) < 0.1 * drawn.std(axis=1)).all()
    centred = (drawn - drawn.mean(axis=2, keepdims=True)).transpose(2, 0, 1)
    covariance = learner.covariance(at=range(30, 34))
    np.testing.assert_allclose(
        np.mean([*map(np.cov, centred)], axis=0), covariance, atol=0.05 * covariance.max()
    )
    learner.save(tmp_path / "saved")
    assert (
        balearn.load(tmp_path / "saved", **code).predict_proba(x) == learner.predict_proba()
    ).all()


def test_a_network_with_no_last_linear_layer_is_refused():
    def convolutional(classes):
        return torch.nn.Sequential(torch.nn.Conv2d(1, classes, 8), torch.nn.Flatten())

    methods = {"models": "laplace", "network": convolutional, "recipe": own_methods.train}
    with pytest.raises(balearn.InputError, match=r"ends in an nn\.Linear"):
        balearn.Learner(load_digits().images[:9], **methods).teach([0, 1], [0, 1])
