import copy
from dataclasses import replace
from fractions import Fraction

import networks
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from balearn.acquisition.kernels import linear
from balearn.study.errors import DivergedError
from balearn.study.settings import Gal2017
from balearn.training import convergence, gal2017, thesis
from balearn.training.adam import Adam
from balearn.training.convergence import Fit, fit, make_epochs, validation_loss
from balearn.training.epochs import batch_count, kl_shares
from balearn.training.recipe import Labelled, Trained, seeded, train_members

CPU = torch.device("cpu")
QUICK = networks.lesson().options | {"min_epochs": 1, "max_epochs": 2}


@pytest.mark.parametrize("decoupled", [False, True])
def test_adam_is_torchs(decoupled):
    ours, x = networks.network().eval(), networks.images().take(torch.arange(8))
    theirs = copy.deepcopy(ours)
    optimiser = Adam(ours.parameters(), 1e-3, 0.1, decoupled=decoupled)
    kind = torch.optim.AdamW if decoupled else torch.optim.Adam
    reference = kind(theirs.parameters(), 1e-3, weight_decay=0.1)
    for _ in range(3):
        optimiser.step(ours(x).square().mean())
        reference.zero_grad()
        theirs(x).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)


def test_the_fast_product_has_torchs_gradients():
    generator = torch.Generator().manual_seed(0)
    x, weight = (torch.randn(n, 3872, generator=generator, requires_grad=True) for n in (31, 128))
    ours, theirs = (
        torch.autograd.grad(f(x, weight / 60).square().sum(), (x, weight))
        for f in (linear, functional.linear)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


@settings(derandomize=True, deadline=None)
@given(st.integers(2, 5000), st.integers(2, 128))
def test_batches_are_of_near_equal_size(images, batch_size):
    sizes = [
        len(part) for part in torch.arange(images).tensor_split(batch_count(images, batch_size))
    ]
    assert min(sizes) >= 2
    assert max(sizes) <= min(min(sizes) + 1, max(batch_size, 3))


@pytest.mark.parametrize("batches", [1, 2, 7, 5000])
def test_the_geometric_kl_schedule_is_exact_and_never_overflows(batches):
    exact = [float(Fraction(2 ** (batches - i), 2**batches - 1)) for i in range(1, batches + 1)]
    assert kl_shares(batches, "geometric") == pytest.approx(exact, rel=1e-12, abs=1e-300)


@pytest.mark.parametrize(
    ("schedule", "factors"), [("uniform", [1, 1]), ("geometric", [4 / 3, 2 / 3])]
)
def test_the_loss_is_mean_likelihood_plus_weighted_kl_over_the_set_size(schedule, factors):
    lesson = networks.lesson("bbb", size=50, options={"kl_schedule": schedule})
    network, batch = lesson.new_network().eval(), torch.arange(25)
    epochs = make_epochs(network, lesson)
    likelihood = functional.cross_entropy(network(lesson.images.take(batch)), batch % 10)
    kl = lesson.hyperparameters["kl_weight"] * (network.hidden.kl() + network.output.kl()) / 50
    for scale, factor in zip(epochs.kl_scales, factors, strict=True):
        torch.testing.assert_close(epochs.loss(batch, scale), likelihood + factor * kl)


def test_batch_norm_statistics_are_this_epochs():
    lesson = networks.lesson(size=20)
    network = lesson.new_network()
    expected = network.trunk[0](lesson.images.take(lesson.train.indices)).var(dim=(0, 2, 3))
    make_epochs(network, lesson).run()
    torch.testing.assert_close(network.trunk[1].running_var, expected.detach())


@pytest.mark.parametrize("exact", [False, True])
def test_validation_has_the_same_noise_every_time_and_no_kl(exact):
    lesson = networks.lesson("vgdo", options=None, samples=40)
    lesson = replace(lesson, options=lesson.options | {"exact_validation": exact})
    network = networks.network("vgdo")
    loss = validation_loss(network, lesson)
    heavy = replace(lesson, seed=9, hyperparameters=lesson.hyperparameters | {"kl_weight": 100})
    assert validation_loss(network, heavy) == loss
    assert validation_loss(network, replace(lesson, validation_seed=2)) != loss


def scripted(monkeypatch, losses, max_epochs=100):
    """Fit with these validation losses, and say which epoch's weights were kept."""
    lesson, states, remaining = networks.lesson(), [], iter(losses)

    def next_loss(network, lesson):
        states.append(copy.deepcopy(network.state_dict()))
        return next(remaining)

    monkeypatch.setattr(convergence, "validation_loss", next_loss)
    outcome = fit(network := lesson.new_network(), lesson, max_epochs)
    final = network.state_dict()
    same = [all(torch.equal(final[name], state[name]) for name in final) for state in states]
    return outcome, same.index(True) + 1


FALLING = [float(loss) for loss in range(100, 0, -1)]


@pytest.mark.parametrize(
    ("losses", "max_epochs", "expected", "kept"),
    [
        ([1.0] + [2.0] * 30, 100, Fit(1.0, 15, True), 1),  # at least 15 epochs
        (FALLING[:18] + [90.0] * 30, 100, Fit(83.0, 23, True), 18),  # then five without gain
        ([1 - 2**-20 * n for n in range(40)], 100, Fit(1 - 2**-20 * 14, 15, True), 15),  # too small
        (FALLING, 20, Fit(81.0, 20, False), 20),
    ],
)
def test_convergence(monkeypatch, losses, max_epochs, expected, kept):
    assert scripted(monkeypatch, losses, max_epochs) == (expected, kept)


def test_a_loss_that_is_not_finite_is_an_error():
    lesson = networks.lesson()
    wild = replace(lesson, hyperparameters=lesson.hyperparameters | {"learning_rate": 1e30})
    with pytest.raises(DivergedError, match="not finite"):
        fit(wild.new_network(), wild, 20)


@pytest.mark.parametrize(
    ("size", "warm", "fits", "retrained"),
    [
        (109, Fit(0.4, 16, True), [20], False),
        (109, Fit(0.4, 20, False), [20, 1000], True),  # not converged
        (109, Fit(0.5, 16, True), [20, 1000], True),  # no better than the last round
        (110, None, [1000], True),  # grown by a tenth: no warm start at all
    ],
)
def test_when_the_thesis_trains_from_scratch(monkeypatch, size, warm, fits, retrained):
    lesson, calls = networks.lesson(size=size), []
    previous = Trained(lesson.new_network(), True, 30, 0.5, {"scratch_size": 100})

    def fake_fit(network, lesson, max_epochs):
        calls.append(max_epochs)
        return warm if network is previous.network else Fit(0.6, 40, True)

    monkeypatch.setattr(thesis, "fit", fake_fit)
    trained = thesis.train(lesson, previous)
    assert (calls, trained.retrained) == (fits, retrained)
    assert (trained.network is previous.network) != retrained
    assert trained.memory == {"scratch_size": size if retrained else 100}
    assert trained.validation_loss == (0.6 if retrained else 0.4)


def test_gal2017_chooses_its_weight_decay_by_validation_loss(monkeypatch):
    tried = []

    def fake_fit(network, lesson, max_epochs, decay):
        tried.append(decay)
        return Fit(abs(decay - 1e-3), 15, True)

    monkeypatch.setattr(gal2017, "fit", fake_fit)
    trained = None
    for size in (20, 29, 30):
        lesson = replace(networks.lesson(size=size), options=Gal2017().model_dump())
        trained = gal2017.train(lesson, trained)
        assert trained.retrained
        assert trained.memory["weight_decay"] == 1e-3
    assert tried == [1e-4, 1e-3, 1e-2, 1e-3, 1e-4, 1e-3, 1e-2]


def test_ensemble_members_are_trained_apart_and_repeatably():
    lesson = replace(networks.lesson("ensemble", options={"members": 3}), options=QUICK)
    first, again = (
        [m.network.output.weight for m in train_members("thesis", lesson)] for _ in "ab"
    )
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert len({weight.sum().item() for weight in first}) == 3


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize("base", ["mcdo", "vgdo", "bbb", "mcdo_full", "bbb_full"])
def test_it_learns_even_when_most_classes_have_no_label(base, reduced):
    lesson = networks.lesson(base, reduced=reduced)
    few = Labelled(lesson.train.indices, lesson.train.indices % 2 * 7)
    lesson = replace(lesson, train=few, validation=few)
    with seeded(0, CPU):
        assert fit(lesson.new_network(), lesson, 25).loss < 1
