import copy
from dataclasses import replace
from fractions import Fraction

import networks
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import train_members
from torch.nn import functional

from balearn.backends.device import seeded
from balearn.backends.products import linear
from balearn.base.errors import DivergedError
from balearn.models.task import Labelled, Trained
from balearn.settings.methods import TRUNKS
from balearn.settings.recipes import Gal2017, Thesis
from balearn.training import convergence, recipes
from balearn.training.convergence import Converged, fit, make_epochs, validation_loss
from balearn.training.epochs import Adam, batch_count, kl_shares, refresh_statistics
from balearn.training.recipes import gal2017, thesis

CPU = torch.device("cpu")
QUICK = networks.task().options | {"min_epochs": 1, "max_epochs": 2}


def test_adam_is_torchs():
    ours, x = networks.network().eval(), networks.images().take(torch.arange(8))
    theirs = copy.deepcopy(ours)
    optimiser = Adam(ours.parameters(), 1e-3, 0.1)
    reference = torch.optim.Adam(theirs.parameters(), 1e-3, weight_decay=0.1)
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
    task = networks.task("bbb", size=50, options={"kl_schedule": schedule})
    network, batch = task.new_network().eval(), torch.arange(25)
    epochs = make_epochs(network, task)
    likelihood = functional.cross_entropy(network(task.images.take(batch)), batch % 10)
    kl = task.hyperparameters["kl_weight"] * (network.hidden.kl() + network.output.kl()) / 50
    for scale, factor in zip(epochs.kl_scales, factors, strict=True):
        torch.testing.assert_close(epochs.loss(batch, scale), likelihood + factor * kl)


def test_batch_norm_statistics_are_this_epochs():
    task = networks.task(size=20)
    network = task.new_network()
    expected = network.trunk[0](task.images.take(task.train.indices)).var(dim=(0, 2, 3))
    make_epochs(network, task).run()
    torch.testing.assert_close(network.trunk[1].running_var, expected.detach())


@pytest.mark.parametrize("size", [40, 192, 256])
def test_fresh_statistics_are_those_of_the_kept_weights_and_change_no_step(size):
    task, trained = networks.task(size=size), {}
    for fresh in (False, True):
        options = QUICK | {"fresh_statistics": fresh, "kept_epoch": "last"}
        with seeded(0, CPU):
            fit(trained.setdefault(fresh, task.new_network()), replace(task, options=options), 2)
    torch.testing.assert_close(*([*each.parameters()] for each in trained.values()), atol=0, rtol=0)
    expected = trained[True].trunk[0](task.inputs).mean(dim=(0, 2, 3)).detach()
    torch.testing.assert_close(trained[True].trunk[1].running_mean, expected)
    assert not torch.allclose(trained[False].trunk[1].running_mean, expected, atol=1e-5)
    assert trained[True].trunk[1].momentum == trained[False].trunk[1].momentum


@pytest.mark.parametrize(
    ("trunk", "asked", "times"),
    [("simplenet", {}, 2), ("mnist", {}, 0), ("simplenet", {"fresh_statistics": False}, 0)],
)
def test_only_simplenet_has_fresh_statistics_by_default(trunk, asked, times, monkeypatch):
    task, calls = networks.task(size=20), []
    monkeypatch.setattr(
        "balearn.training.convergence.refresh_statistics", lambda *_: calls.append(1)
    )
    network, spec = task.new_network(), replace(task.spec, trunk=TRUNKS[trunk])
    fit(network, replace(task, spec=spec, options=Thesis().model_dump() | asked), 2)
    assert len(calls) == times


@pytest.mark.parametrize("size", [100, 470, 2400, 6400])
def test_fresh_statistics_see_every_class_of_labels_that_come_in_turn(size):
    classes = torch.eye(10)[torch.arange(size) % 10]
    refresh_statistics(layer := torch.nn.BatchNorm1d(10), classes, seed=0)
    torch.testing.assert_close(layer.running_mean, torch.full([10], 0.1), atol=0.06, rtol=0)
    torch.testing.assert_close(layer.running_var, torch.full([10], 0.09), atol=0.05, rtol=0)
    assert layer.running_var.mean() == pytest.approx(0.09, abs=0.003)  # in each batch, too


@pytest.mark.parametrize("exact", [False, True])
def test_validation_has_the_same_noise_every_time_and_no_kl(exact):
    task = networks.task("vgdo", options=None, samples=40)
    task = replace(task, options=task.options | {"exact_validation": exact})
    network = networks.network("vgdo")
    loss = validation_loss(network, task)
    heavy = replace(task, seed=9, hyperparameters=task.hyperparameters | {"kl_weight": 100})
    assert validation_loss(network, heavy) == loss
    assert validation_loss(network, replace(task, validation_seed=2)) != loss


def scripted(monkeypatch, losses, max_epochs=100, **options):
    """Fit with these validation losses, and say which epoch's weights were kept."""
    task, states, remaining = networks.task(), [], iter(losses)
    task = replace(task, options=task.options | options)

    def next_loss(network, task):
        states.append(copy.deepcopy(network.state_dict()))
        return next(remaining)

    monkeypatch.setattr(convergence, "validation_loss", next_loss)
    outcome = fit(network := task.new_network(), task, max_epochs)
    final = network.state_dict()
    same = [all(torch.equal(final[name], state[name]) for name in final) for state in states]
    return outcome, same.index(True) + 1


FALLING = [float(loss) for loss in range(100, 0, -1)]


@pytest.mark.parametrize(
    ("losses", "max_epochs", "expected", "kept"),
    [
        ([1.0] + [2.0] * 30, 100, Converged(1.0, 15, True), 1),  # at least 15 epochs
        (FALLING[:18] + [90.0] * 30, 100, Converged(83.0, 23, True), 18),  # then five without gain
        (
            [1 - 2**-20 * n for n in range(40)],
            100,
            Converged(1 - 2**-20 * 14, 15, True),
            15,
        ),  # too small
        (FALLING, 20, Converged(81.0, 20, False), 20),
    ],
)
def test_convergence(monkeypatch, losses, max_epochs, expected, kept):
    assert scripted(monkeypatch, losses, max_epochs) == (expected, kept)


def test_keeping_the_last_epoch_stops_at_the_same_one(monkeypatch):
    losses = FALLING[:18] + [90.0] * 30
    assert scripted(monkeypatch, losses, kept_epoch="last") == (Converged(90.0, 23, True), 23)


def test_a_loss_that_is_not_finite_is_an_error():
    task = networks.task()
    wild = replace(task, hyperparameters=task.hyperparameters | {"learning_rate": 1e30})
    with pytest.raises(DivergedError, match="not finite"):
        fit(wild.new_network(), wild, 20)


@pytest.mark.parametrize(
    ("size", "warm", "fits", "retrained"),
    [
        (109, Converged(0.4, 16, True), [20], False),
        (109, Converged(0.4, 20, False), [20, 1000], True),  # not converged
        (109, Converged(0.5, 16, True), [20, 1000], True),  # no better than the last round
        (110, None, [1000], True),  # grown by a tenth: no warm start at all
    ],
)
def test_when_the_thesis_trains_from_scratch(monkeypatch, size, warm, fits, retrained):
    task, calls = networks.task(size=size), []
    previous = Trained(task.new_network(), True, 30, 0.5, {"scratch_size": 100})

    def fake_fit(network, task, max_epochs):
        calls.append(max_epochs)
        return warm if network is previous.network else Converged(0.6, 40, True)

    monkeypatch.setattr(recipes, "fit", fake_fit)
    trained = thesis(task, previous)
    assert (calls, trained.retrained) == (fits, retrained)
    assert (trained.network is previous.network) != retrained
    assert trained.memory == {"scratch_size": size if retrained else 100}
    assert trained.validation_loss == (0.6 if retrained else 0.4)


def test_max_epochs_bounds_a_warm_start_too():
    task = networks.task()
    task = replace(task, options=task.options | {"min_epochs": 1, "max_epochs": 1})
    previous = Trained(task.new_network(), True, 1, 0.0, {"scratch_size": 30})
    assert thesis(task, previous).epochs == 2  # the warm start, and then from scratch


def test_gal2017_chooses_its_weight_decay_by_validation_loss(monkeypatch):
    tried = []

    def fake_fit(network, task, max_epochs, decay):
        tried.append(decay)
        return Converged(abs(decay - 1e-3), 15, True)

    monkeypatch.setattr(recipes, "fit", fake_fit)
    trained = None
    for size in (20, 29, 30):
        task = replace(networks.task(size=size), options=Gal2017().model_dump())
        trained = gal2017(task, trained)
        assert trained.retrained
        assert trained.memory["weight_decay"] == 1e-3
    assert tried == [1e-4, 1e-3, 1e-2, 1e-3, 1e-4, 1e-3, 1e-2]


def test_ensemble_members_are_trained_apart_and_repeatably():
    task = replace(networks.task("ensemble", options={"members": 3}), options=QUICK)
    first, again = ([m.network.output.weight for m in train_members("thesis", task)] for _ in "ab")
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert len({weight.sum().item() for weight in first}) == 3


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize("base", ["mcdo", "vgdo", "bbb", "mcdo_full", "bbb_full"])
def test_it_learns_even_when_most_classes_have_no_label(base, reduced):
    task = networks.task(base, reduced=reduced)
    few = Labelled(task.train.indices, task.train.indices % 2 * 7)
    task = replace(task, train=few, validation=few)
    with seeded(0, CPU):
        assert fit(task.new_network(), task, 25).loss < 1
