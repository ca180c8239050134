"""Time per batch, as in the thesis's Table 5.8."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from balearn.data.splits import pool_indices
from balearn.experiment.materials import Materials
from balearn.training.convergence import make_epochs
from balearn.training.device import device_name, synchronise
from balearn.training.prediction import Predictor
from balearn.training.recipe import Lesson

WARM_UP = 3


def one_batch(lesson: Lesson, task: str) -> Callable[[], Any]:
    """A training step on all of the lesson's images, or their sampled prediction."""
    members = lesson.blueprint.model.options.get("members", 1)
    networks = [lesson.new_network() for _ in range(members)]
    if task == "predict":
        predictor = Predictor(networks, lesson.samples, lesson.seed)
        return lambda: predictor.probs(lesson.images, lesson.train.indices)
    whole = replace(
        lesson, hyperparameters={**lesson.hyperparameters, "batch_size": len(lesson.train)}
    )
    epochs = [make_epochs(network, whole) for network in networks]

    def step() -> None:
        for epoch in epochs:
            epoch.run()

    return step


def time_batches(materials: Materials, task: str, batches: int) -> dict[str, Any]:
    """`task` is `train_<batch size>` or `predict_<batch size>`."""
    kind, size = task.split("_")
    setup, device = materials.setup, materials.images.device
    indices = np.resize(pool_indices(materials.labels, setup.subset), int(size))
    lesson = materials.lesson(indices, indices[:0], indices[:0], setup.hyperparameters, "timing", 0)
    work, milliseconds = one_batch(lesson, kind), []
    for _ in range(WARM_UP + batches):
        start = time.perf_counter()
        work()
        synchronise(device)
        milliseconds.append(1000 * (time.perf_counter() - start))
    return {
        "task": task,
        "mean_ms": statistics.fmean(milliseconds[WARM_UP:]),
        "std_ms": statistics.pstdev(milliseconds[WARM_UP:]),
        "batches": batches,
        "device": device_name(device),
    }
