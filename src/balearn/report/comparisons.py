"""The study's questions as paired comparisons of the area under the learning curve.

A run's cells share their initial labels and weights, so they are not independent of each other.
Differences are therefore averaged within each run, and the test counts runs, never cells.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from balearn.report.curves import Span, area, common_span, labels_to_reach
from balearn.report.folder import Curve, Grid, Runs, Study
from balearn.report.statistics import ALPHA, Estimate, estimate, holm, runs_needed

Question = Literal["function", "model", "recipe"]
Match = tuple[int, Curve, Curve]  # a run, the candidate's curve in it, and the baseline's

_LEAST_OVERLAP = 0.25  # of the range of training labels


@dataclass(frozen=True)
class Saving:
    labels: float
    share: float  # of the baseline's labels
    at_least: bool  # some baseline run never got there, and counts with the labels it had


@dataclass(frozen=True)
class Comparison:
    question: Question
    grid: Grid
    candidate: str
    baseline: str
    within: str | None  # the one model or function it is limited to; None averages over them
    matches: list[Match]
    axis: str
    span: Span
    gain: Estimate

    @property
    def saving_axis(self) -> str:
        """A saving needs no common range, so that of a recipe always counts validation labels."""
        return "n_labels" if self.question == "recipe" else self.axis

    def saving(self, threshold: float) -> Saving | None:
        """The labels saved, if the candidate reaches `threshold` in every run."""
        counts, at_least, axis = [], False, self.saving_axis
        for run, ours, theirs in self.matches:
            needed = labels_to_reach(ours, threshold, axis)
            usual = labels_to_reach(theirs, threshold, axis)
            if needed is None:
                return None
            at_least |= usual is None
            counts.append((run, needed, theirs[axis][-1] if usual is None else usual))
        candidate = np.mean(_by_run([(run, count) for run, count, _ in counts]))
        baseline = np.mean(_by_run([(run, count) for run, _, count in counts]))
        return Saving(float(baseline - candidate), float(1 - candidate / baseline), at_least)


@dataclass(frozen=True)
class Finding:
    comparison: Comparison
    adjusted_p: float
    outcome: Literal["better", "worse", "cannot tell"]
    runs_needed: int | None


@dataclass(frozen=True)
class GainSplit:
    """A recipe and function against the baseline recipe with random choice."""

    grid: Grid
    function: str
    baseline: str
    axis: str
    span: Span
    total: Estimate
    from_recipe: Estimate  # both recipes with random choice
    from_choice: Estimate  # the function against random choice, under this recipe


def findings(study: Study, dataset: str) -> list[Finding]:
    """Every question about a dataset, corrected together."""
    family = [c for grid in study.grids_of(dataset) for c in _comparisons(study, grid, pooled=True)]
    family += _recipe_comparisons(study, dataset)
    found = []
    for comparison, p in zip(family, holm([c.gain.p_value for c in family]), strict=True):
        if p <= ALPHA:
            sign: Literal["better", "worse"] = "better" if comparison.gain.mean > 0 else "worse"
            found.append(Finding(comparison, p, sign, None))
        else:
            needed = runs_needed(comparison.gain, ALPHA / len(family))
            found.append(Finding(comparison, p, "cannot tell", needed))
    return found


def pair_comparisons(study: Study, grid: Grid) -> list[Comparison]:
    """The same questions for each model and function alone. They describe, and are not tested."""
    return list(_comparisons(study, grid, pooled=False))


def _comparisons(study: Study, grid: Grid, *, pooled: bool) -> Iterator[Comparison]:
    sides: list[tuple[Question, str, str, dict[str, Runs], dict[str, Runs]]] = []
    if (random := study.random) is not None:
        sides += [
            ("function", function, random, grid.of_function(function), grid.of_function(random))
            for function in grid.functions
            if function != random
        ]
    if (classical := study.classical) is not None:
        sides += [
            ("model", model, classical, grid.of_model(model), grid.of_model(classical))
            for model in grid.models
            if study.models[model]["bayesian"]
        ]
    for question, candidate, baseline, ours, theirs in sides:
        parts: dict[Any, Any] = {None: ours} if pooled else {k: {k: v} for k, v in ours.items()}
        for within, part in parts.items():
            matches = _match(part, theirs)
            if matches and (span := _span(matches, "n_train")):
                gain = _gain(study, grid, matches, span, "n_train")
                yield Comparison(
                    question, grid, candidate, baseline, within, matches, "n_train", span, gain
                )


def _against_baseline_recipe(study: Study, dataset: str) -> list[tuple[Grid, Grid]]:
    grids = {grid.recipe: grid for grid in study.grids_of(dataset)}
    baseline = grids.pop(study.baseline_recipe, None)
    return [(grid, baseline) for grid in grids.values() if baseline is not None]


def _recipe_comparisons(study: Study, dataset: str) -> Iterator[Comparison]:
    for grid, baseline in _against_baseline_recipe(study, dataset):
        matches = _match(grid.pairs, baseline.pairs)
        if matches and (common := _recipe_span(matches)):
            axis, span = common
            gain = _gain(study, grid, matches, span, axis)
            yield Comparison(
                "recipe", grid, grid.recipe, baseline.recipe, None, matches, axis, span, gain
            )


def gain_splits(study: Study, dataset: str) -> list[GainSplit]:
    if study.random is None:
        return []
    splits = []
    for grid, baseline in _against_baseline_recipe(study, dataset):
        new, old = grid.of_function(study.random), baseline.of_function(study.random)
        for function in grid.functions:
            # Only runs that have all three curves count, so that the parts add up to the total.
            triples = [
                (run, curve, new[model][run], old[model][run])
                for model, runs in grid.of_function(function).items()
                for run, curve in runs.items()
                if run in new.get(model, {}) and run in old.get(model, {})
            ]
            total = [(run, chosen, before) for run, chosen, _, before in triples]
            recipe = [(run, after, before) for run, _, after, before in triples]
            choice = [(run, chosen, after) for run, chosen, after, _ in triples]
            if function != study.random and triples and (common := _recipe_span(total + recipe)):
                axis, span = common
                gains = (_gain(study, grid, part, span, axis) for part in (total, recipe, choice))
                splits.append(GainSplit(grid, function, baseline.recipe, axis, span, *gains))
    return splits


def win_counts(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """By function × function: the (model, run) pairs that the row wins, and those it played."""
    wins, played = np.zeros((2, len(grid.functions), len(grid.functions)))
    for (i, first), (j, second) in combinations(enumerate(grid.functions), 2):
        matches = _match(grid.of_function(first), grid.of_function(second))
        if matches and (span := _span(matches, "n_train")):
            leads = np.array([area(ours, span) - area(theirs, span) for _, ours, theirs in matches])
            played[i, j] = played[j, i] = len(leads)
            wins[i, j] = (np.sign(leads.round(12)) + 1).sum() / 2  # a tie is half a win
            wins[j, i] = len(leads) - wins[i, j]
    return wins, played


def _match(ours: Mapping[Any, Runs], theirs: Mapping[Any, Runs]) -> list[Match]:
    return [
        (run, curve, theirs[key][run])
        for key, runs in ours.items()
        for run, curve in runs.items()
        if run in theirs.get(key, {})
    ]


def _span(matches: list[Match], axis: str) -> Span | None:
    return common_span((curve for _, *both in matches for curve in both), axis)


def _recipe_span(matches: list[Match]) -> tuple[str, Span] | None:
    """Recipes differ in validation labels, so count those too, unless little then overlaps."""
    total, training = _span(matches, "n_labels"), _span(matches, "n_train")
    if total and (not training or np.ptp(total) >= _LEAST_OVERLAP * np.ptp(training)):
        return "n_labels", total
    return ("n_train", training) if training else None


def _gain(study: Study, grid: Grid, matches: list[Match], span: Span, axis: str) -> Estimate:
    gaps = [(run, area(ours, span, axis) - area(base, span, axis)) for run, ours, base in matches]
    # Accuracy moves in steps of one test image, so runs can agree exactly by chance. That is no
    # evidence of certainty: the deviation is at least that of rounding to such a step.
    step = 1 / study.datasets[grid.dataset]["test_size"]
    return estimate(_by_run(gaps), least_deviation=step / 12**0.5)


def _by_run(values: list[tuple[int, float]]) -> list[float]:
    runs = defaultdict(list)
    for run, value in values:
        runs[run].append(value)
    return [sum(group) / len(group) for group in runs.values()]
