"""What unfinished jobs will cost, from a short measurement on random images of the right shape."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from balearn.kernels.device import synchronise
from balearn.learner.acquirer import rescored_count, screens
from balearn.models.inputs import Images
from balearn.models.prediction import Predictor, Sampling
from balearn.models.task import Labelled
from balearn.settings.functions import resolve_function
from balearn.settings.methods import RECIPES
from balearn.study.jobs.cell import POOL_SAMPLE
from balearn.study.jobs.data import JobData
from balearn.study.jobs.timing import one_batch
from balearn.study.plan.jobs import CellJob, Job, SearchJob, TimingJob
from balearn.study.plan.schedule import round_sizes
from balearn.study.plan.setup import Setup
from balearn.training.recipes import frugal

# Convergence cannot be measured in seconds. On MNIST, a round takes 32 to 43 epochs on average,
# and a search's trial 25 to 39.
EPOCHS_PER_ROUND, EPOCHS_PER_TRIAL = 35, 30
_JOB_START_SECONDS = 3
_FEATURE_WIDTH = 768
_MEASURE_SECONDS = 0.15


@dataclass(frozen=True)
class Rates:
    """Seconds per image."""

    train: float
    exact: float
    moments: float
    can_screen: bool


def measure_rates(setup: Setup, device: torch.device) -> Rates:
    channels, height, width = setup.dataset.shape
    count, random = 2048 if device.type == "cuda" else 256, np.random.default_rng(0)
    if setup.features:
        images = Images.of(random.standard_normal((count, _FEATURE_WIDTH), np.float32), device)
    else:
        pixels = random.integers(0, 256, (count, height, width, channels), np.uint8)
        images = Images.of(pixels, device, (128.0,), (64.0,))
    labels, nothing = random.choice(setup.subset.classes, count), torch.zeros(0)
    data = JobData(setup, images, images, labels, images, Labelled(nothing, nothing))
    batch = np.arange(setup.hyperparameters["batch_size"]) % count
    task = data.task(batch, batch[:0], batch[:0], setup.hyperparameters, "cost", 0)
    train = _seconds(one_batch(task, "train"), device) / len(batch)
    networks = [task.new_network()] * setup.model.options.get("members", 1)
    predictor = Predictor(networks, setup.samples, 0)
    # As many as a moment allows: a prediction costs about a third of a training step.
    cost = train / 3 * (setup.samples if predictor.sampled_trunk else 1)
    indices = data.on_device(np.arange(count)[: max(8, int(_MEASURE_SECONDS / cost))])

    def per_image(sampling: Sampling) -> float:
        return _seconds(lambda: predictor.probs(images, indices, sampling), device) / len(indices)

    return Rates(train, per_image("exact"), per_image("moments"), predictor.can_screen)


def _seconds(work: Callable[[], Any], device: torch.device) -> float:
    work()
    synchronise(device)
    start, repeats = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < _MEASURE_SECONDS:
        work()
        synchronise(device)
        repeats += 1
    return elapsed / repeats


def job_seconds(job: Job, steps_done: int, rates: Rates) -> float:
    if isinstance(job, SearchJob):
        epoch = job.size * rates.train + job.validation * rates.moments
        work = (job.steps - steps_done) * EPOCHS_PER_TRIAL * epoch
    elif isinstance(job, TimingJob):
        work = job.batches * ((32 + 128) * rates.train + 32 * rates.exact)
    else:
        assert isinstance(job, CellJob)
        sizes = round_sizes(job.initial, job.loop.batch, job.loop.budget)[steps_done:]
        work = sum(_training(job, n, rates) for n in sizes) + len(sizes) * _predicting(job, rates)
    return _JOB_START_SECONDS + work


def _training(job: CellJob, size: int, rates: Rates) -> float:
    recipe = job.setup.recipe
    if RECIPES[recipe.base].validates:
        epochs = min(EPOCHS_PER_ROUND, 2 * recipe.options["max_epochs"])
        return epochs * (size * rates.train + job.validation * rates.moments)
    steps = frugal.round_steps(recipe.options["effort"], size, job.setup.features is not None)
    guessed = 2 * recipe.options["pool_sample"] * recipe.options["self_training"]
    return steps * job.setup.hyperparameters["batch_size"] * rates.train + guessed * rates.moments


def _predicting(job: CellJob, rates: Rates) -> float:
    dataset, subset, loop = job.setup.dataset, job.setup.subset, job.loop
    test, pool = (
        min(sum(counts[c] for c in subset.classes), limit or math.inf)
        for counts, limit in [
            (dataset.test_counts, subset.test_size),
            (dataset.train_counts, subset.pool_size),
        ]
    )
    evaluation = (test + min(pool, POOL_SAMPLE)) * rates.exact
    function = resolve_function(job.function.base, job.function.options)
    scored = loop.batch / loop.stream if loop.stream else min(pool, loop.candidates or math.inf)
    if not function.needs:
        return evaluation
    kept = rescored_count(int(scored), loop.batch, loop.rescore)
    if rates.can_screen and screens(function, loop.scoring) and kept < scored:
        return evaluation + scored * rates.moments + kept * rates.exact
    return evaluation + scored * rates.exact
