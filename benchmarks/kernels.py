"""Every model on both trunks, as a share of this machine's matrix-product rate."""

from dataclasses import replace

import bench
import numpy as np
import torch
from bench import DEVICE, REPEATS, seconds
from torch import nn

from balearn.acquisition.kernels import linear
from balearn.models.precision import has_native_bfloat16
from balearn.study.methods import TRUNKS
from balearn.training.convergence import make_epochs
from balearn.training.images import Images
from balearn.training.prediction import Predictor
from balearn.training.recipe import Labelled

CASES = {"mnist": ((28, 28, 1), 3276), "simplenet": ((32, 32, 3), 96)}


def _best(work):
    work()
    return min(seconds(work) for _ in range(REPEATS))


def product_rate(dtype):
    """Operations a second, by the faster of torch's two libraries."""
    a, b = torch.randn(2, 3072, 3072, device=DEVICE).to(dtype)
    return 2 * 3072**3 / min(_best(lambda: a @ b.T), _best(lambda: linear(a, b)))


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


def _row(trunk, model, limits):
    shape, count = CASES[trunk]
    pixels = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    images, indices = (
        Images.of(pixels, DEVICE, (128.0,), (64.0,)),
        torch.arange(count, device=DEVICE),
    )
    lesson = bench.lesson(32, model)
    blueprint = replace(lesson.blueprint, trunk=TRUNKS[trunk], shape=images.shape)
    train = Labelled(indices[:32], indices[:32] % 10)
    lesson = replace(lesson, blueprint=blueprint, images=images, train=train)
    network = lesson.new_network()
    body = _trunk_operations(network, images.take(indices[:1]))
    first, last = (2 * layer.weight.numel() for layer in (network.hidden, network.output))

    def entry(elapsed, images, operations, limit=limits[torch.float32]):
        return f"{images / elapsed:,.0f} ({images * operations / elapsed / limit:.0%})"

    def predicting(sampling):
        return _best(lambda: predictor.probs(images, indices, sampling))

    heads = 2 if model == "bbb" else 1  # its variance is a second product
    training = entry(
        _best(make_epochs(network, lesson).run), 32, 3 * (body + heads * (first + last))
    )
    predictor = Predictor([network], bench.SAMPLES, 0)
    moments = body + 2 * first + bench.SAMPLES * last
    exact = moments if model == "bbb" else body + predictor.draws * (first + last)
    screen = "not needed"
    if predictor.can_screen:
        screen = entry(predicting("screen"), count, moments, list(limits.values())[-1])
    return [trunk, f"`{model}`", training, entry(predicting("exact"), count, exact), screen]


def run():
    dtypes = [torch.float32, *[torch.bfloat16] * has_native_bfloat16(DEVICE)]
    limits = {dtype: product_rate(dtype) for dtype in dtypes}
    print(
        "\nMatrix products, GFLOP/s:", {str(dtype): round(r / 1e9) for dtype, r in limits.items()}
    )
    bench.table(
        "Images a second (and share of the matrix-product rate)",
        ["Trunk", "Model", "Training, batch 32", "Exact scoring", "Screen"],
        [_row(t, model, limits) for t in CASES for model in ("classical", "mcdo", "vgdo", "bbb")],
    )
