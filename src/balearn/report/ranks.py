"""Every method against every other: wins within a dataset, and ranks across datasets.

Variants of one dataset share a test set, and all datasets share the runs' seeds. So datasets are
never counted as independent. Each run gives a method one mean rank, and the test counts runs.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from balearn.report.comparisons import gains
from balearn.report.folder import Grid, Study
from balearn.report.questions import Question, Side, match, mean_by_run, questions, span_of
from balearn.report.statistics import ALPHA, NO_LIMITS, Estimate, estimate, shuffled_gap_tail


@dataclass(frozen=True, eq=False)
class Ranking:
    question: Question
    datasets: list[str]
    names: list[str]
    results: np.ndarray  # [runs, datasets, names, names]: 1 won, ½ tied, 0 lost, NaN never met

    @property
    def runs(self) -> int:
        return len(self.results)

    @cached_property
    def _doubled_totals(self) -> np.ndarray:
        """[runs, names]: twice the sum of ranks over the datasets, which is a whole number."""
        # A rank is 1 plus the rivals lost to. Not having met is a tie, and that with itself adds ½.
        ranks = 0.5 + (1 - np.nan_to_num(self.results, nan=0.5)).sum(axis=3)
        return (2 * ranks.sum(axis=1)).round().astype(int)

    @cached_property
    def mean_ranks(self) -> dict[str, Estimate]:
        """Best first."""
        by_run = self._doubled_totals / (2 * len(self.datasets))
        ranks = (estimate(column, (1, len(self.names))) for column in by_run.T)
        return dict(sorted(zip(self.names, ranks, strict=True), key=lambda item: item[1].mean))

    @property
    def win_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """By name × name: the (dataset, run) contests that the row won, and those it played."""
        return np.nansum(self.results, axis=(0, 1)), np.isfinite(self.results).sum(axis=(0, 1))

    @property
    def can_decide(self) -> bool:
        """Whether coming first in every run, with the baseline last, would be beyond chance."""
        orders = len(self.names) * (len(self.names) - 1)
        return self.runs > 1 and 2 * (1 / orders) ** self.runs <= ALPHA

    def p_values(self) -> dict[str, float]:
        """For each candidate, against its mean rank being the baseline's.

        The larger of two tests' p. Shuffling names is exact however few the runs, but takes all
        methods to vary alike. The t test does not, but trusts a few runs that happen to agree.
        """
        if self.question.baseline not in self.names or not self.can_decide:
            return {}
        totals, met = self._doubled_totals, self.win_counts[1]
        tail, baseline = shuffled_gap_tail(totals), self.names.index(self.question.baseline)
        found = {}
        for position, name in enumerate(self.names):
            if name in self.question.candidates and met[position, baseline]:
                gaps = totals[:, position] - totals[:, baseline]
                found[name] = max(float(tail[abs(gaps.sum())]), estimate(gaps, NO_LIMITS).p_value)
        return found


def rankings(study: Study) -> list[Ranking]:
    """One for each question, if two or more datasets have results."""
    found = (_ranking(study, question) for question in questions(study))
    return [ranking for ranking in found if ranking is not None]


def _ranking(study: Study, question: Question) -> Ranking | None:
    sides = {d: list(map(question.sides, g)) for d in study.datasets if (g := study.grids_of(d))}
    if len(sides) < 2:
        return None
    # Ranks can be averaged only if every one is among the same methods.
    finished = [_finished_runs(recipes) for recipes in sides.values()]
    names = [name for name in finished[0] if all(name in others for others in finished)]
    if len(names) < 2:
        return None
    runs = sorted(set.intersection(*(dataset[name] for dataset in finished for name in names)))
    results = np.full((len(runs), len(sides), len(names), len(names)), np.nan)
    for position, recipes in enumerate(sides.values()):
        for (i, first), (j, second) in combinations(enumerate(names), 2):
            leads = mean_by_run(g for s in recipes for g in _contests(study, s, first, second))
            results[:, position, i, j] = _result([leads.get(run, np.nan) for run in runs])
            results[:, position, j, i] = 1 - results[:, position, i, j]
    return Ranking(question, list(sides), names, results) if np.isfinite(results).any() else None


def _finished_runs(recipes: list[dict[str, Side]]) -> dict[str, set[int]]:
    finished: dict[str, set[int]] = defaultdict(set)
    for sides in recipes:
        for name, side in sides.items():
            finished[name].update(*side.values())
    return finished


def win_counts(study: Study, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """By function × function: the (model, run) contests that the row won, and those it played."""
    sides = {function: grid.of_function(function) for function in grid.functions}
    wins, played = np.zeros((2, len(sides), len(sides)))
    for (i, first), (j, second) in combinations(enumerate(sides), 2):
        leads = [gain for _, gain in _contests(study, sides, first, second)]
        played[i, j] = played[j, i] = len(leads)
        wins[i, j] = _result(leads).sum()
        wins[j, i] = len(leads) - wins[i, j]
    return wins, played


def _contests(
    study: Study, sides: dict[str, Side], first: str, second: str
) -> list[tuple[int, float]]:
    span = span_of(matches := match(sides.get(first, {}), sides.get(second, {})))
    return gains(study.metric, matches, span) if span else []


def _result(leads: list[float]) -> np.ndarray:
    return (np.sign(np.round(leads, 12)) + 1) / 2
