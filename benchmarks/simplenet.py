"""Single trainings of SimpleNet on the same 1,160 labels, to find what its accuracy depends on.

    python benchmarks/simplenet.py CIFAR10.npz OUT.csv VARIANT:SEED...

They are judged on training images that have no label. The test set is never read. Each training
adds four rows to OUT.csv: its best and its last epoch, with running and with fresh statistics.
"""

import argparse
import copy
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from balearn.backends.device import tune_process
from balearn.models.inputs import Images
from balearn.models.prediction import network_predictor
from balearn.models.spec import ModelSpec
from balearn.models.task import Labelled, TrainingTask
from balearn.settings.methods import TRUNKS
from balearn.settings.recipes import Thesis
from balearn.settings.records import Method
from balearn.training.convergence import Plateau, make_epochs, validation_loss
from balearn.training.epochs import refresh_statistics
from balearn.training.metrics import Predictions, uncertainty
from balearn.training.recipes import thesis

LABELS, VALIDATION, JUDGED, SAMPLES = 1160, 250, 2500, 40
GAIN_A_ROUND = 0.001  # of accuracy, on the thesis's curve at this size
RECIPE = Thesis()


@dataclass(frozen=True)
class Variant:
    source: bool = False  # Xavier's weights and dropout of channels, as the thesis's source has
    learning_rate: float = 5e-4
    batch_size: int = 32
    dropout: float = 0.25
    epochs: int = RECIPE.min_epochs  # at least


VARIANTS = {
    "preset": Variant(),
    "source": Variant(source=True),
    "rate-0.002": Variant(learning_rate=2e-3),
    "batch-16": Variant(batch_size=16),
    "batch-128": Variant(batch_size=128),
    "dropout-0.5": Variant(dropout=0.5),
    "epochs-30": Variant(epochs=30),
}


def make_task(path, variant, seed):
    """With the images that judge it."""
    with np.load(path) as arrays:
        x, y = arrays["x_train"], torch.tensor(arrays["y_train"]).long()
    order = torch.tensor(np.random.default_rng(0).permutation(len(x)))
    held = torch.cat([order[y[order] == label][: VALIDATION // 10] for label in range(10)])
    rest = order[~torch.isin(order, held)]
    train, validation, judged = (Labelled(i, y[i]) for i in (rest[:LABELS], held, rest[-JUDGED:]))
    sample, model = x[rest[:5000]].reshape(-1, 3), Method(base="mcdo", options={})
    return judged, TrainingTask(
        spec=ModelSpec(TRUNKS["simplenet"], (3, 32, 32), 10, model, precision="auto"),
        recipe=thesis,
        images=Images.of(x, torch.device("cpu"), sample.mean(axis=0), sample.std(axis=0)),
        train=train,
        validation=validation,
        pool=held[:0],
        hyperparameters=vars(variant) | dict.fromkeys(["dropout_1", "dropout_2"], variant.dropout),
        options=RECIPE.model_dump(),
        photographs=True,
        samples=SAMPLES,
        reduced=False,
        seed=seed,
        validation_seed=seed,
    )


def make_network(task, variant):
    network = task.new_network()
    for position, layer in enumerate(network.trunk if variant.source else []):
        if isinstance(layer, nn.Conv2d):
            nn.init.xavier_uniform_(layer.weight, gain=2**0.5)
        elif isinstance(layer, nn.Dropout):
            network.trunk[position] = nn.Dropout2d(layer.p)
    return network


def kept_networks(task, variant):
    """By statistics and rule, the epoch that is kept of one training, and its network."""
    network, kept = make_network(task, variant), {}
    epochs = make_epochs(network, task)
    going = {kind: Plateau(RECIPE.patience, RECIPE.tolerance) for kind in ("running", "fresh")}
    for epoch in count(1):
        epochs.run()
        for kind, plateau in list(going.items()):
            now = copy.deepcopy(network)
            if kind == "fresh":
                refresh_statistics(now, epochs.inputs, task.validation_seed)
            if plateau.record(validation_loss(now, task)):
                kept[kind, "best"] = epoch, now
            if plateau.reached and epoch >= variant.epochs:
                kept[kind, "last"] = epoch, now
                del going[kind]
        if not going:
            return kept


def measure(path, name, seed):
    judged, task = make_task(path, VARIANTS[name], seed)
    torch.manual_seed(seed)
    for (kind, rule), (epoch, network) in sorted(kept_networks(task, VARIANTS[name]).items()):
        blocks = network_predictor([network], SAMPLES, seed).blocks(task.images, judged.indices)
        probs = Predictions.of(blocks).log_probs.exp()
        yield {
            **{"variant": name, "seed": seed, "statistics": kind, "kept": rule, "epoch": epoch},
            "accuracy": round((probs.argmax(1) == judged.labels).float().mean().item(), 4),
            "uncertainty": round(uncertainty(probs), 4),
        }


def lead_of_first_passage(deviation):
    """How far the mean curve is under a threshold, when independent rounds first pass it."""
    shortfalls = np.arange(0.2, -0.05, -GAIN_A_ROUND)
    noise = np.random.default_rng(0).normal(0, deviation, (10_000, len(shortfalls)))
    return shortfalls[(noise >= shortfalls).argmax(axis=1)].mean()


def summary(rows):
    table = rows.groupby(["variant", "statistics", "kept"]).agg(
        trainings=("seed", "size"),
        epoch=("epoch", "mean"),
        accuracy=("accuracy", "mean"),
        deviation=("accuracy", "std"),
        uncertainty=("uncertainty", "mean"),
    )
    return table.assign(first_passage=table.deviation.dropna().map(lead_of_first_passage))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("trainings", nargs="*", metavar="VARIANT:SEED")
    options = parser.parse_args()
    tune_process(1)
    for name, seed in (each.split(":") for each in options.trainings):
        rows = pd.DataFrame(measure(options.data, name, int(seed)))
        rows.to_csv(options.out, mode="a", header=not options.out.exists(), index=False)
    print(summary(pd.read_csv(options.out)).round(3).to_string())


if __name__ == "__main__":
    main()
