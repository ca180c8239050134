"""The hyperparameter search at one training-set size."""

import math
import time
from collections.abc import Callable
from typing import Any

import balearn
from balearn.data.splits import Split, balanced_split
from balearn.experiment.materials import Materials
from balearn.experiment.tpe import suggest
from balearn.study.checkpoints import History
from balearn.study.errors import DivergedError
from balearn.study.jobs import SearchJob
from balearn.study.methods import find_model
from balearn.study.seeds import derive_seed
from balearn.training.metrics import Predictions, brier
from balearn.training.prediction import Predictor
from balearn.training.recipe import train_members


def search(
    job: SearchJob, materials: Materials, history: History, commit: Callable[[History], None]
) -> None:
    """Add trials to `history` until it has `job.steps`."""
    subset = job.setup.subset
    ranges = {name: find_model(job.setup.model.base).space[name] for name in job.searched}
    split = balanced_split(materials.labels, subset, job.size, job.validation, "search")
    for trial in range(len(history), job.steps):
        seed = derive_seed(subset.seed, "search", job.size, trial, "suggest")
        values, start = suggest(ranges, history, seed, job.random_trials), time.perf_counter()
        try:
            outcome = _judge(job, materials, split, values, trial)
        except DivergedError as error:
            print(f"trial {trial} failed: {error}", flush=True)
            outcome = {"brier": None, "epochs": None}
        about = {"seconds": time.perf_counter() - start, "version": balearn.__version__}
        history.append({"hyperparameters": values, **outcome, **about})
        commit(history)


def _judge(
    job: SearchJob, materials: Materials, split: Split, values: dict[str, Any], trial: int
) -> dict[str, Any]:
    hyperparameters, run = job.setup.hyperparameters | values, f"search {job.size}"
    lesson = materials.lesson(
        split.train, split.validation, split.pool, hyperparameters, run, trial
    )
    (trained,) = train_members(job.setup.recipe.base, lesson)
    predictor = Predictor([trained.network], lesson.samples, lesson.validation_seed)
    predictions = Predictions.of(predictor.blocks(lesson.images, lesson.validation.indices))
    if not math.isfinite(score := brier(predictions.probs, lesson.validation.labels)):
        raise DivergedError("the Brier score is not finite")
    return {"brier": score, "epochs": trained.epochs}
