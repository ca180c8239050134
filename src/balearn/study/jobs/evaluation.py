"""Measuring a cell's model. Nothing here reaches the learner."""

import time
from typing import Any, NamedTuple

from balearn.base.errors import DivergedError
from balearn.learner.learner import Learner
from balearn.study.jobs.data import JobData
from balearn.training.metrics import Predictions, measure

POOL_SAMPLE = 2000


class Evaluation(NamedTuple):
    predictions: Predictions  # on the test set
    metrics: dict[str, Any]


def evaluate(learner: Learner, data: JobData) -> Evaluation:
    start, state = time.perf_counter(), learner.state
    assert state.fit is not None
    predictor, pool = state.fit.predictor, state.labels.unlabelled
    predictions = Predictions.of(predictor.blocks(data.test_images, data.test.indices))
    if not predictions.log_probs.isfinite().all():
        raise DivergedError(f"the predictions of round {state.rounds - 1} are not finite")
    metrics = measure(predictions, data.test.labels) | {"pool_uncertainty": None}
    if len(pool):
        blocks = predictor.blocks(data.images, state.sample(pool, POOL_SAMPLE, "pool sample"))
        metrics["pool_uncertainty"] = Predictions.of(blocks).uncertainty
    return Evaluation(predictions, metrics | {"seconds_evaluate": time.perf_counter() - start})
