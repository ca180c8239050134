"""How often screening, then rescoring, picks the images that exact scoring does."""

from collections import defaultdict
from itertools import product
from unittest.mock import patch

import bench
import numpy as np
import torch

from balearn.acquisition.dispatch import score
from balearn.acquisition.ranking import top
from balearn.learner.acquirer import SCREENED_BY_DEFAULT, Acquirer
from balearn.models.prediction import HeadPredictor
from balearn.settings.functions import FUNCTIONS

MODELS, SIZES, POOLS = ("classical", "mcdo", "vgdo", "bbb"), (50, 400), (60_000, 5000)
SCORES = {name: FUNCTIONS[name] for name in sorted(SCREENED_BY_DEFAULT)}


def _scores(predictor, sampling):
    probs = predictor.probs(bench.job_data().images, bench.pool(), sampling)
    return {name: score(function, {"probs": probs}) for name, function in SCORES.items()}


def _batch(predictor, name, scores, pool):
    """The exact picks that it finds, and the share of the pool that it scores exactly."""
    rescored = []

    def known(_, indices, sampling="exact"):
        rescored.append(len(indices) * (sampling == "exact"))
        return scores[sampling][name][indices]

    with patch.object(Acquirer, "scores", known):
        chosen = Acquirer(SCORES[name], predictor, None).from_pool(10, pool, None, 0)
    best = pool[top(scores["exact"][name][pool], 10)]
    return torch.isin(best, chosen).sum().item(), sum(rescored) / len(pool)


def run():
    batches = defaultdict(list)
    for model, size in product(MODELS, SIZES):
        predictor = HeadPredictor([bench.trained(size, model)], bench.SAMPLES, 0)
        scores = {way: _scores(predictor, way) for way in ("exact", "screen", "mean_screen")}
        for name, pool in product(SCORES, POOLS):
            if model != "classical" or "samples" not in SCORES[name].needs:
                parts = bench.pool().split(pool)
                batches[name, pool, size] += [_batch(predictor, name, scores, p) for p in parts]

    def shown(key):
        hits, shares = np.array(batches[key]).T
        return f"{hits.sum():.0f} of {10 * len(hits)} ({shares.mean():.0%})"

    columns = list(product(POOLS, SIZES))
    bench.table(
        "Exact picks that the screen finds (and the share of the pool that is scored exactly)",
        ["Function", *(f"Pool {pool:,}, {size:,} labels" for pool, size in columns)],
        [[f"`{name}`", *(shown((name, *column)) for column in columns)] for name in SCORES],
    )
