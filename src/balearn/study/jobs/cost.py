"""What unfinished jobs will cost, from a moment's work of their networks on random inputs."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from balearn.backends.device import synchronise
from balearn.data.prepared import Prepared
from balearn.learner.acquirer import rescored_count, screens
from balearn.learner.fitting import fit_posterior
from balearn.learner.pool import ImagePool, Preparation
from balearn.models.posteriors.base import Sampling
from balearn.models.prediction import network_predictor
from balearn.models.task import Labelled
from balearn.settings.functions import resolve_function
from balearn.study.jobs.cell import POOL_SAMPLE
from balearn.study.jobs.cell_state import plan_rounds
from balearn.study.jobs.data import JobData
from balearn.study.jobs.timing import one_batch, task_on
from balearn.study.plan.jobs import CellJob, Job, SearchJob, Setup, TimingJob
from balearn.training import frugal

# Convergence cannot be measured in seconds. On MNIST, a round takes 25 to 36 epochs on average,
# and a search's trial 25 to 39.
EPOCHS_PER_ROUND, EPOCHS_PER_TRIAL = 30, 30
EPOCHS_OF_DRAWS = 8  # of `kirsch2019`
PROCESS_START_SECONDS = 3

_FEATURE_WIDTH = 768
_MEASURE_SECONDS = 0.15
_MOST_SCREENED = 8192  # images, over which to spread the cost of setting a screen up
_WHOLE_FIT = 100  # labels, for a model that has no batches


@dataclass(frozen=True)
class Rates:
    """Seconds per image."""

    train: float
    exact: float
    moments: float
    screen: float | None  # None if the model has none
    has_epochs: bool = True  # otherwise `train` is a whole fit, and not one step


def measure_rates(setup: Setup, device: torch.device) -> Rates:
    data = _random_data(setup, device)
    batch = np.arange(setup.hyperparameters.get("batch_size", _WHOLE_FIT)) % len(data.pool)
    task, threads = task_on(data, batch), torch.get_num_threads()

    def seconds(work: Callable[[], Any]) -> float:
        # On a busy machine, the wall clock would count other programs' work too.
        clock = (lambda: time.process_time() / threads) if device.type == "cpu" else time.monotonic
        work()
        synchronise(device)
        start, repeats = clock(), 0
        while (elapsed := clock() - start) < _MEASURE_SECONDS:
            work()
            synchronise(device)
            repeats += 1
        return elapsed / repeats

    train, posterior = seconds(one_batch(task, "train")) / len(batch), task.spec.new_posterior()
    # As many images as a moment allows: a prediction costs about a third of a training step.
    cost = train / 3
    if posterior.has_epochs:
        predictor = network_predictor(
            networks := posterior.untrained_networks(task), setup.samples, 0
        )
        cost *= setup.samples if networks[0].samples_every_layer else 1
    else:
        predictor = fit_posterior(task).predictor(setup.samples, 0)
    count = max(8, int(_MEASURE_SECONDS / cost))

    def per_image(sampling: Sampling, images: int = min(count, len(data.pool))) -> float:
        indices = torch.arange(images, device=device) % len(data.pool)
        return seconds(lambda: predictor.probs(data.images, indices, sampling)) / images

    screen = per_image("screen", min(4 * count, _MOST_SCREENED)) if predictor.can_screen else None
    return Rates(train, per_image("exact"), per_image("moments"), screen, posterior.has_epochs)


def rates_of_batches(train_ms: float, predict_ms: float) -> Rates:
    """From milliseconds for a batch of 32, in code that has no cheaper way to score."""
    return Rates(train_ms / 32_000, predict_ms / 32_000, predict_ms / 32_000, screen=None)


def _random_data(setup: Setup, device: torch.device) -> JobData:
    count, random = 2048 if device.type == "cuda" else 256, np.random.default_rng(0)
    channels, *sides = shape = (_FEATURE_WIDTH,) if setup.features else setup.dataset.shape
    values: np.ndarray
    if sides:
        values = random.integers(0, 256, (count, *sides, channels), np.uint8)
        preparation = Preparation(shape=shape, mean=(128.0,), std=(64.0,))
    else:
        values = random.standard_normal((count, channels), np.float32)
        preparation = Preparation(shape=shape)
    pool = ImagePool(preparation.images(values, device), setup.dataset.photographs, preparation)
    labels, nothing = np.resize(setup.subset.classes, count), torch.zeros(0)
    prepared = Prepared(values, labels, values, labels, preparation.mean, preparation.std)
    return JobData(setup, pool, prepared, pool.images, Labelled(nothing, nothing))


def job_seconds(job: Job, steps_done: int, rates: Rates) -> float:
    if isinstance(job, SearchJob):
        epoch = job.size * rates.train + job.validation * rates.moments
        return (job.steps - steps_done) * (EPOCHS_PER_TRIAL if rates.has_epochs else 1) * epoch
    if isinstance(job, TimingJob):
        return job.batches * ((32 + 128) * rates.train + 32 * rates.exact)
    assert isinstance(job, CellJob)
    sizes = [planned["n_train"] for planned in plan_rounds(job, {})[steps_done:]]
    return sum(_training(job, size, rates) for size in sizes) + len(sizes) * _predicting(job, rates)


def _training(job: CellJob, size: int, rates: Rates) -> float:
    recipe = job.setup.recipe
    if not rates.has_epochs:
        return size * rates.train
    if "draws" in recipe.options:
        epochs = min(EPOCHS_OF_DRAWS, recipe.options["max_epochs"])
        # It validates with one pass of the mean network, which costs a third of a step.
        return epochs * (max(size, recipe.options["draws"]) + job.validation / 3) * rates.train
    if recipe.base != "frugal":
        epochs = min(EPOCHS_PER_ROUND, 2 * recipe.options.get("max_epochs", EPOCHS_PER_ROUND))
        return epochs * (size * rates.train + job.validation * rates.moments)
    steps = frugal.round_steps(recipe.options["effort"], size, job.setup.features is not None)
    if job.setup.features and recipe.options["self_training"] and recipe.options["head"] == "fresh":
        steps *= frugal.NEW_NETWORK_STEPS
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
    batch = max(1, (loop.budget - job.initial) // max(1, job.steps - 1))  # on average
    scored = batch / loop.stream if loop.stream else min(pool, loop.candidates or math.inf)
    if not function.needs:
        return evaluation
    kept = rescored_count(int(scored), batch, loop.rescore)
    if rates.screen and screens(function, loop.scoring) and kept < scored:
        return evaluation + scored * rates.screen + kept * rates.exact
    return evaluation + scored * rates.exact
