"""The `meta` device holds no values, so it fails on any host tensor or wait for a result."""

from dataclasses import replace
from itertools import chain

import networks
import pytest
import torch

from balearn.kernels import adam
from balearn.kernels.device import seeded
from balearn.kernels.graphs import ReplayedStep, capture
from balearn.models.head_prediction import HeadPredictor
from balearn.training.convergence import fit, make_epochs

CASES = [
    ("classical", {}),
    ("mcdo", {}),
    ("vgdo", {}),
    ("vgdo", {"alpha_per": "weight", "kl": "molchanov"}),
    ("bbb", {}),
    ("bbb", {"sampling": "weights", "prior": "mixture", "kl_schedule": "geometric"}),
    ("mcdo_full", {}),
    ("bbb_full", {}),
]


class NoHostTensors(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        assert not isinstance(result, torch.Tensor) or result.is_meta, function
        return result


@pytest.mark.parametrize(("base", "options"), CASES)
def test_an_epoch_and_a_prediction_stay_on_the_device(base, options, monkeypatch):
    updates = []  # torch has no fused Adam for this device, so its arguments are checked instead
    monkeypatch.setattr(adam, "adam", lambda *lists, lr, **_: updates.append([lr, *chain(*lists)]))
    task = networks.task(base, size=50, device="meta", options=options)
    epochs = make_epochs(network := task.new_network(), task)
    with NoHostTensors():
        epochs.run()
        for sampling in ("exact", "joint", "screen"):
            assert HeadPredictor([network], 3, 0).probs(task.images, task.pool, sampling).is_meta
    assert len(updates) == 2
    assert all(tensor.is_meta for update in updates for tensor in update)


def trained(device, capture=None, base="vgdo", options=None):
    """The weights after two epochs of batches of two sizes, eager or through `capture`."""
    task = networks.task(base, size=51, device=device, options=options)
    network = task.new_network()
    epochs, optimiser = make_epochs(network, task), adam.Adam(network.parameters(), 1e-3)

    def step(*tensors):
        optimiser.step(epochs.loss(*tensors))

    moments = [*optimiser.means, *optimiser.squares, *optimiser.counts]
    state = [*network.parameters(), *network.buffers(), *moments]
    epochs.step = ReplayedStep(step, state, optimiser.means, capture) if capture else step
    with seeded(0, torch.device(device)):
        epochs.run()
        epochs.run()
    return network.state_dict(), epochs.step


def faithful(work):
    work()
    return work


def wrong(work):
    return lambda: (work(), work())


def refusing(work):
    work()
    raise RuntimeError("operation not permitted when stream is capturing")


def test_checking_a_captured_step_leaves_no_trace():
    weights, step = trained("cpu", faithful)
    assert len(step.graphs) == 2
    torch.testing.assert_close(weights, trained("cpu")[0], rtol=0, atol=0)


@pytest.mark.parametrize(("capture", "reason"), [(wrong, "disagrees"), (refusing, "not permitted")])
def test_a_bad_capture_falls_back_with_a_warning(capture, reason):
    with pytest.warns(UserWarning, match=f"without CUDA graphs.*{reason}"):
        weights, step = trained("cpu", capture)
    assert not step.graphs
    torch.testing.assert_close(weights, trained("cpu")[0], rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:training without CUDA graphs")
@pytest.mark.parametrize(("base", "options"), CASES)
def test_cuda_graphs_train_as_the_eager_step_does(base, options):
    weights, step = trained("cuda", capture, base, options)
    assert len(step.graphs) == 2
    torch.testing.assert_close(weights, trained("cuda", None, base, options)[0], rtol=0, atol=5e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize(("base", "options"), CASES)
def test_cuda_learns_with_no_wait_inside_an_epoch(base, options, reduced):
    task = networks.task(base, device="cuda", options=options, reduced=reduced)
    task = replace(task, validation=task.train)
    epochs = make_epochs(network := task.new_network(), task)
    epochs.run()
    torch.cuda.set_sync_debug_mode("error")
    try:
        epochs.run()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert fit(network, task, 60).loss < 1.5


@pytest.mark.gpu
def test_cuda_predicts_what_the_cpu_does():
    network, indices = networks.network("classical"), torch.arange(50)
    expected = HeadPredictor([network], 1, 0).probs(networks.images(), indices)
    found = HeadPredictor([network.cuda()], 1, 0).probs(
        networks.images(device="cuda"), indices.cuda()
    )
    torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=2e-3)
