"""Folders of handwritten digits to label, and models that are quick to train on them."""

import csv
import io

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits

import balearn

NAMES = {0: "007", 1: "NA", 2: "=1+1", 3: "<b>é"}
QUICK = {"frugal": {"effort": 4, "pool_sample": 100}}
# For tests of what is read and written, in which nothing need be learnt.
HASTY = {"frugal": {"effort": 0.2, "pool_sample": 20}}


class NearestMean(balearn.Posterior):
    """It takes no gradient step, and gets nine in ten of these digits right."""

    def fit(self, task):
        inputs = task.inputs.flatten(1)
        self.means = torch.stack([inputs[task.labels == c].mean(0) for c in range(task.classes)])

    def logits(self, inputs, samples, generator):
        return -torch.cdist(inputs.flatten(1), self.means).square()[:, None] / 8


NEAREST = {"models": NearestMean, "functions": "margin"}


def write_digits(folder, count=160):
    """Of four classes. Returns each file's true label."""
    folder.mkdir()
    x, y = load_digits(n_class=4, return_X_y=True)
    truth = {f"-{number} ü.png": NAMES[label] for number, label in enumerate(y[:count])}
    for name, pixels in zip(truth, x, strict=False):
        Image.fromarray((pixels.reshape(8, 8) * 15).astype(np.uint8)).save(folder / name)
    return truth


def write_bursts(folder):
    """Five frames of each of 60 scenes, in two class folders. Returns each file's label."""
    random, truth = np.random.default_rng(0), {}
    for number in range(300):
        if number % 5 == 0:
            scene = np.kron(random.integers(30, 225, (8, 8, 3)), np.ones((2, 2, 1)))
        label = ["deer", "fox"][number // 5 % 2]
        (folder / label).mkdir(parents=True, exist_ok=True)
        frame = (scene + random.normal(0, 4, scene.shape)) * random.uniform(0.7, 1)
        Image.fromarray(frame.astype(np.uint8)).save(folder / label / f"{number:03}.png")
        truth[f"{label}/{number:03}.png"] = label
    return truth


def first(truth, count):
    return dict(list(truth.items())[:count])


def read(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


def fill_in(path, truth):
    rows = read(path)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"label": truth[row["path"].lstrip("'")]} for row in rows)
