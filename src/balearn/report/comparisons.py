"""A candidate against its baseline: the gain along the learning curve, paired by run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from balearn.report.curves import Span, lead
from balearn.report.folder import Grid, Study
from balearn.report.metrics import Metric
from balearn.report.questions import Kind, Match, match, mean_by_run, questions, span_of
from balearn.report.statistics import Estimate, estimate

_LEAST_OVERLAP = 0.25  # of the range of training labels


@dataclass(frozen=True, eq=False)
class Comparison:
    question: Kind
    grid: Grid
    candidate: str
    baseline: str
    within: str | None  # the one model or function it is limited to; None averages over them
    matches: list[Match]
    axis: str
    span: Span
    gain: Estimate  # positive when the candidate is better, whatever the metric

    @property
    def shared_counts(self) -> int | None:
        """Where the two sides' batches differ, at how few counts of labels both were measured."""
        counts = []
        for _, *curves in self.matches:
            ours, theirs = (c["n_train"][c["n_train"] <= self.span[1]] for c in curves)
            if not np.array_equal(ours, theirs):
                counts.append(len(np.intersect1d(ours, theirs)))
        return min(counts) if counts and self.question != "recipe" else None


@dataclass(frozen=True)
class GainSplit:
    """A recipe and function against the baseline recipe with the baseline function."""

    grid: Grid
    function: str
    baseline: str
    axis: str
    span: Span
    total: Estimate
    from_recipe: Estimate  # both recipes with the baseline function
    from_choice: Estimate  # the function against the baseline function, under this recipe


def comparisons(study: Study, dataset: str) -> list[Comparison]:
    """Every comparison that is tested on a dataset."""
    within_recipes = (c for g in study.grids_of(dataset) for c in _compare(study, g, pooled=True))
    return [*within_recipes, *_recipe_comparisons(study, dataset)]


def pair_comparisons(study: Study, grid: Grid) -> list[Comparison]:
    """The same questions for each model and function alone. They describe, and are not tested."""
    return list(_compare(study, grid, pooled=False))


def _compare(study: Study, grid: Grid, *, pooled: bool) -> Iterator[Comparison]:
    for question in questions(study):
        sides, baseline = question.sides(grid), question.baseline
        if baseline not in sides or (question.kind == "pair" and not pooled):
            continue
        for candidate in filter(sides.__contains__, question.candidates):
            ours = sides[candidate]
            parts = [(None, ours)] if pooled else [(key, {key: ours[key]}) for key in ours]
            for within, part in parts:
                if span := span_of(matches := match(part, sides[baseline])):
                    gain = _gain(study, grid, matches, span, "n_train")
                    names = question.kind, grid, candidate, baseline, within
                    yield Comparison(*names, matches, "n_train", span, gain)


def _against_baseline_recipe(study: Study, dataset: str) -> list[tuple[Grid, Grid]]:
    grids = {grid.recipe: grid for grid in study.grids_of(dataset)}
    baseline = grids.pop(study.baseline_recipe, None)
    return [(grid, baseline) for grid in grids.values() if baseline is not None]


def _recipe_comparisons(study: Study, dataset: str) -> Iterator[Comparison]:
    for grid, baseline in _against_baseline_recipe(study, dataset):
        if common := _recipe_span(matches := match(grid.pairs, baseline.pairs)):
            axis, span = common
            gain = _gain(study, grid, matches, span, axis)
            yield Comparison(
                "recipe", grid, grid.recipe, baseline.recipe, None, matches, axis, span, gain
            )


def gain_splits(study: Study, dataset: str) -> list[GainSplit]:
    if (usual := study.baseline_function) is None:
        return []
    splits = []
    for grid, baseline in _against_baseline_recipe(study, dataset):
        new, old = grid.of_function(usual), baseline.of_function(usual)
        for function in grid.functions:
            # Only runs that have all three curves count, so that the parts add up to the total.
            triples = [
                (run, curve, new[model][run], old[model][run])
                for model, runs in grid.of_function(function).items()
                for run, curve in runs.items()
                if run in new.get(model, {}) and run in old.get(model, {})
            ]
            recipe = [(run, after, before) for run, _, after, before in triples]
            choice = [(run, chosen, after) for run, chosen, after, _ in triples]
            if function != usual and (common := _recipe_span(recipe + choice)):
                axis, span = common
                first, second = (gains(study.metric, part, span, axis) for part in (recipe, choice))
                total = [(run, a + b) for (run, a), (_, b) in zip(first, second, strict=True)]
                parts = (_over_runs(study, grid, part) for part in (total, first, second))
                splits.append(GainSplit(grid, function, baseline.recipe, axis, span, *parts))
    return splits


def _recipe_span(matches: list[Match]) -> tuple[str, Span] | None:
    """Recipes differ in validation labels, so count those too, unless little then overlaps."""
    total, training = span_of(matches, "n_labels"), span_of(matches, "n_train")
    if total and (not training or np.ptp(total) >= _LEAST_OVERLAP * np.ptp(training)):
        return "n_labels", total
    return ("n_train", training) if training else None


def gains(
    metric: Metric, matches: list[Match], span: Span, axis: str = "n_train"
) -> list[tuple[int, float]]:
    """Each match's run, and how much better its first curve is than its second."""
    return [
        (run, metric.sign * lead(ours, theirs, span, metric.column, axis))
        for run, ours, theirs in matches
    ]


def _gain(study: Study, grid: Grid, matches: list[Match], span: Span, axis: str) -> Estimate:
    return _over_runs(study, grid, gains(study.metric, matches, span, axis))


def _over_runs(study: Study, grid: Grid, cells: list[tuple[int, float]]) -> Estimate:
    # Accuracy moves in steps of one test image, so runs can agree exactly by chance. That is no
    # evidence of certainty: the deviation is at least that of rounding to such a step.
    step, most = 1 / study.datasets[grid.dataset]["test_size"], study.metric.most
    return estimate(list(mean_by_run(cells).values()), (-most, most), step / 12**0.5)
