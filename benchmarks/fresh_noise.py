"""The grid's `mcdo` with `bald`, but with fresh dropout masks for each image, as a plain loop has.

    python benchmarks/fresh_noise.py

balearn gives all images the same masks. This sets five runs beside the grid's recorded ones.
"""

import shutil
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from balearn.acquisition.scores import bald
from balearn.learner.acquirer import Acquirer
from balearn.settings.reading import merge, read_study
from balearn.study.folder import StudyFolder
from balearn.study.jobs.runner import run_job
from balearn.study.plan.grid import plan_study

WORK = Path(__file__).resolve().parents[1] / "results/published/mnist-grid/work"
BUDGET, RESCORED, SAMPLES = 250, 2000, 40


@torch.no_grad()
def with_fresh_masks(acquirer, count, pool, _):
    """Among the screen's best, which is as far as the noise of a score reaches."""
    best = pool[acquirer.scores(pool, "screen").topk(RESCORED).indices]
    (network,), scores = acquirer.predictor.networks, []
    for part in best.split(20):
        features = network.trunk(acquirer.images.take(part)).repeat_interleave(SAMPLES, dim=0)
        logits = network.output.noisy(network.norm(network.hidden.noisy(features)).relu())
        scores.append(bald(logits.softmax(dim=1).unflatten(0, (-1, SAMPLES))))
    return best[torch.cat(scores).topk(count).indices]


def summary(path):
    rounds = pd.read_parquet(path).query(f"n_train <= {BUDGET}")
    return {
        "mean accuracy": 100 * rounds.accuracy.mean(),
        **{f"to {x:.0%}": rounds.n_train[rounds.accuracy >= x].min() for x in (0.8, 0.85, 0.9)},
        "ones": (np.concatenate(rounds.added_label.values) == 1).sum(),
        "digits a batch": rounds.added_label[1:].map(lambda batch: len(set(batch))).mean(),
    }


def main():
    changes = {"models": ["mcdo"], "functions": ["bald"], "loop": {"budget": BUDGET}}
    with TemporaryDirectory() as scratch, patch.object(Acquirer, "_screened", with_fresh_masks):
        folder, rows = StudyFolder(root := Path(scratch)), {}
        shutil.copytree(WORK / "searches", root / "work/searches")
        folder.adopt(plan := plan_study(merge(read_study("mnist-grid")[0], changes), root, folder))
        for job in plan.jobs.values():
            if not (root / job.output).exists():
                with redirect_stdout(None):
                    run_job(root, job.id)
            if job.kind == "cell":
                (recorded,) = WORK.glob(f"cells/*-mcdo-bald-{job.run}-*")
                rows["shared", job.run] = summary(recorded)
                rows["fresh", job.run] = summary(root / job.output)
    print(pd.DataFrame(rows).T.sort_index().round(2).to_string())


if __name__ == "__main__":
    main()
