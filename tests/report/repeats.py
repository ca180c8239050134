"""Many studies of one design, with a known truth, put through the report's own comparisons."""

import copy
from dataclasses import dataclass, field, replace

import numpy as np
from report.simulator import Simulation

from balearn.report.folder import Study

INITIAL, BUDGET = 20, 200
FUNCTIONS = ("random", "margin", "entropy", "bald")


@dataclass
class Design:
    """Every method has one true learning curve, which is concave: 60% to start, 92% at the end."""

    study: Simulation
    batches: dict[str, dict[int, int]] = field(default_factory=dict)  # by function; else of 10
    noise: float = 0.01  # scales the luck of a method in a run, and that of each round
    copies: bool = False  # the datasets have the very same results: the worst of dependence

    def labels(self, function):
        sizes, counts = self.batches.get(function, {0: 10}), [INITIAL]
        while counts[-1] < BUDGET:
            step = sizes[max(start for start in sizes if start <= counts[-1])]
            counts.append(min(counts[-1] + step, BUDGET))
        return np.array(counts, dtype=float)

    def repeat(self, folder, count, planted=None, seed=0):
        """`planted` adds accuracy to a model or function, in every round after the first."""
        study = Study(replace(self.study, rounds=2, trials=0).write(folder))
        rng, grids = np.random.default_rng(seed), study.grids
        for _ in range(count):
            drawn = copy.copy(study)
            drawn.grids = self._redrawn(grids, rng, planted or {})
            yield drawn

    def _redrawn(self, grids, rng, planted):
        runs, names = self.study.runs, (*self.study.models, *self.study.functions)
        # Seeds are shared, so a run's luck holds on every dataset, and so does some of a method's.
        run_luck = rng.lognormal(0, 0.15, runs)
        lasting = {name: rng.normal(0, self.noise / 2, runs) for name in names}
        drawn = []
        for grid in grids[:1] if self.copies else grids:
            luck = {name: lasting[name] + rng.normal(0, self.noise / 2, runs) for name in names}
            pairs = {}
            for pair in grid.pairs:
                labels = self.labels(pair[1])
                shift = sum(luck[name] + planted.get(name, 0) for name in pair)[:, None]
                dips = rng.exponential(self.noise, (runs, len(labels)))  # skewed, as real ones are
                error = 0.4 * run_luck[:, None] * (labels / INITIAL) ** -0.68
                error = (error + (dips - shift) * (labels > INITIAL)).clip(0, 1).round(4)
                pairs[pair] = {
                    run: {"n_train": labels, "accuracy": 1 - row, "nll": 3 * row}
                    for run, row in enumerate(error)
                }
            drawn.append(pairs)
        return [replace(grid, pairs=drawn[i % len(drawn)]) for i, grid in enumerate(grids)]


def design(datasets=1, models=("mcdo",), functions=FUNCTIONS, runs=5, report=None, **options):
    names = tuple(f"dataset {number}" for number in range(datasets))
    study = Simulation(names, models=models, functions=functions, runs=runs, report=report or {})
    return Design(study, **options)


UNEQUAL = {"margin": {0: 40}, "entropy": {0: 25}, "bald": {0: 5, 60: 30}}
