"""Every model on both trunks, as a share of this machine's matrix-product rate."""

from dataclasses import replace
from itertools import product

import bench
import numpy as np
import torch
from bench import DEVICE, REPEATS, seconds
from torch import nn

from balearn.backends.precision import quickest_float
from balearn.backends.products import MASKS_TOGETHER, linear, sharing_pays
from balearn.models.inputs import Images
from balearn.models.prediction import HeadPredictor
from balearn.models.task import Labelled
from balearn.settings.methods import TRUNKS
from balearn.training.convergence import make_epochs

CASES = {"mnist": ((28, 28, 1), 3276), "simplenet": ((32, 32, 3), 512)}
SIDE = 8192 if DEVICE.type == "cuda" else 1536
DTYPE = quickest_float(DEVICE) if DEVICE.type == "cpu" else torch.float32


def _best(work):
    work()
    return min(seconds(work) for _ in range(REPEATS))


def product_rate():
    """Operations a second in the networks' own type, by the faster of torch's two libraries."""
    a, b = torch.randn(2, SIDE, SIDE, device=DEVICE, dtype=DTYPE)
    return 2 * SIDE**3 / min(_best(lambda: a @ b.T), _best(lambda: linear(a, b)))


def _trunk_operations(network, image):
    counts = []
    hooks = [
        layer.register_forward_hook(
            lambda m, _, out: counts.append(2 * out.numel() * m.weight[0].numel())
        )
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d)
    ]
    network.eval()(image)
    for hook in hooks:
        hook.remove()
    return sum(counts)


def _row(trunk, model):
    """Each kernel's images a second, and operations a second."""
    shape, count = CASES[trunk]
    pixels = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    images, indices = (
        Images.of(pixels, DEVICE, (128.0,), (64.0,)),
        torch.arange(count, device=DEVICE),
    )
    task = bench.task(32, model)
    spec = replace(task.spec, trunk=TRUNKS[trunk], shape=images.shape)
    train = Labelled(indices[:32], indices[:32] % 10)
    task = replace(task, spec=spec, images=images, train=train)
    network = task.new_network()
    body = _trunk_operations(network, images.take(indices[:1]))
    first, last = (2 * layer.weight.numel() for layer in (network.hidden, network.output))

    def entry(elapsed, images, operations):
        return images / elapsed, images * operations / elapsed

    def predicting(sampling):
        return _best(lambda: predictor.probs(images, indices, sampling))

    heads = 2 if model == "bbb" else 1  # its variance is a second product
    training = entry(_best(make_epochs(network, task).run), 32, 3 * (body + heads * (first + last)))
    predictor = HeadPredictor([network], bench.SAMPLES, 0)
    moments = body + 2 * first + bench.SAMPLES * last
    features = torch.empty(count, network.hidden.weight.shape[1], device=DEVICE)
    shared = model == "mcdo" and sharing_pays(features, bench.SAMPLES)
    products = predictor.draws / (MASKS_TOGETHER if shared else 1)
    exact = moments if model == "bbb" else body + products * first + predictor.draws * last
    screen = (count / predicting("screen"), None) if predictor.can_screen else None
    return [training, entry(predicting("exact"), count, exact), screen]


def run():
    # The best rate at any time in the run, since a shared machine has slow spells.
    limit, rows = 0, {}
    for trunk, model in product(CASES, ("classical", "mcdo", "vgdo", "bbb")):
        limit = max(limit, product_rate())
        rows[trunk, f"`{model}`"] = _row(trunk, model)

    def shown(entry):
        if not entry:
            return "not needed"
        # A screen leaves work out, so it has no share.
        return f"{entry[0]:,.0f}" + (f" ({entry[1] / limit:.0%})" if entry[1] else "")

    bench.table(
        f"Images a second (and share of the product rate in {DTYPE}, {limit / 1e9:.0f} GFLOP/s)",
        ["Trunk", "Model", "Training, batch 32", "Exact scoring", "Screen"],
        [[*names, *map(shown, entries)] for names, entries in rows.items()],
    )
