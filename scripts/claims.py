"""Each claim of the sources, and the rule by which an experiment reproduces or misses it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from balearn.report import published
from balearn.report.curves import Curve, Runs, in_even_rounds, reach
from balearn.report.statistics import FRACTION, NO_LIMITS, Estimate, estimate

MOST_LABELS, MOST_ERROR = 1.25, 1.25  # times the source's
POINTS = 4  # of accuracy
GAP_FACTOR = 1.5  # either way
THESIS_BUDGET = 5000
# Nearer the thesis's rounds than mnist-99, each around one threshold.
IN_SMALL_BATCHES = {("margin", 0.99): ("mnist-99-fine",), ("random", 0.98): ("mnist-98-fine",)}

Cells = Mapping[tuple[str, str, str], Runs]  # by dataset, model and function


@dataclass(frozen=True)
class Figure:
    mean: float | None  # None if not every run got there
    interval: tuple[float, float] | None
    runs: int

    @classmethod
    def of(cls, found: Estimate) -> "Figure":
        return cls(found.mean, found.interval, found.runs)


@dataclass(frozen=True)
class Claim:
    text: str
    theirs: float
    style: str  # of its numbers, for `format`
    experiments: tuple[str, ...]  # those that can test it, the closest to the source first
    measure: Callable[[Cells], Figure | None]  # None if the experiment does not go far enough
    holds: Callable[[Figure, float], bool]


def labels_to(cell: tuple[str, str, str], level: float, theirs: int, cells: Cells) -> Figure | None:
    if not (runs := cells.get(cell)):
        return None
    if found := reach(runs, level).labels:
        return Figure.of(found)
    had_the_chance = all(curve["n_train"][-1] >= MOST_LABELS * theirs for curve in runs.values())
    return Figure(None, None, len(runs)) if had_the_chance else None


def accuracies(runs: Runs, labels: int) -> dict[int, float]:
    """In percent, by run, with straight lines between rounds."""
    return {
        run: 100 * float(np.interp(labels, curve["n_train"], curve["accuracy"]))
        for run, curve in runs.items()
        if curve["n_train"][0] <= labels <= curve["n_train"][-1]
    }


def accuracy_at(cell: tuple[str, str, str], labels: int, cells: Cells) -> Figure | None:
    found = accuracies(cells.get(cell, {}), labels)
    return Figure.of(estimate(list(found.values()), (0, 100))) if found else None


def error_at(cell: tuple[str, str, str], labels: int, cells: Cells) -> Figure | None:
    found = accuracies(cells.get(cell, {}), labels)
    return Figure.of(estimate([100 - x for x in found.values()], (0, 100))) if found else None


def lead_at(dataset: str, better: str, worse: str, labels: int, cells: Cells) -> Figure | None:
    """Paired by run. One run has no interval, and so shows no lead."""
    ours, other = (accuracies(cells.get((dataset, "mcdo", f), {}), labels) for f in (better, worse))
    leads = [ours[run] - other[run] for run in ours.keys() & other.keys()]
    return Figure.of(estimate(leads, NO_LIMITS)) if len(leads) > 1 else None


def gap(curve: Curve, up_to: float = np.inf) -> float:
    """The thesis's calibration gap: pool uncertainty against test error, over even rounds."""
    kept = curve["n_train"] <= up_to
    gaps = abs(curve["pool_uncertainty"] - (1 - curve["accuracy"]))
    return float(in_even_rounds(curve["n_train"][kept], gaps[kept]).mean())


def whole_gap(dataset: str, cells: Cells) -> Figure | None:
    by_run: dict[int, list[float]] = {}
    for runs in (runs for cell, runs in cells.items() if cell[:2] == (dataset, "mcdo")):
        for run, curve in runs.items():
            if curve["n_train"][-1] >= THESIS_BUDGET:
                by_run.setdefault(run, []).append(gap(curve, THESIS_BUDGET))
    means = [np.mean(gaps) for gaps in by_run.values()]
    return Figure.of(estimate(means, FRACTION)) if means else None


def _thesis() -> Iterator[Claim]:
    for dataset, title in {"mnist": "MNIST", "cifar10": "CIFAR-10"}.items():
        for function in ("margin", "random"):
            cell = dataset, "mcdo", function
            wanted = dict(zip(("dataset", "model", "function"), cell, strict=True))
            for row in published.read("thesis-labels-to-accuracy", **wanted):
                if not row["training_labels"]:
                    continue
                level, labels = float(row["accuracy"]), int(row["training_labels"])
                if dataset == "mnist":
                    fine = IN_SMALL_BATCHES.get((function, level), ())
                    yield Claim(
                        f"{title}, `{function}`: labels to {level:.0%}",
                        labels,
                        ",.0f",
                        ("full", *(fine or ["mnist-grid"] * (level <= 0.95)), "mnist-99"),
                        partial(labels_to, cell, level, labels),
                        lambda ours, theirs: ours.mean <= MOST_LABELS * theirs,
                    )
                else:
                    yield Claim(
                        f"{title}, `{function}`: accuracy at {labels:,} labels, %",
                        100 * level,
                        ".1f",
                        ("full", "simplenet") if labels <= 2400 else ("full",),
                        partial(accuracy_at, cell, labels),
                        lambda ours, theirs: ours.mean >= theirs - POINTS,
                    )
        (row,) = published.read("thesis-calibration-gap", dataset=dataset, model="mcdo")
        yield Claim(
            f"{title}: calibration gap",
            float(row["gap"]),
            ".4f",
            ("full", "mnist-99") if dataset == "mnist" else ("full",),
            partial(whole_gap, dataset),
            lambda ours, theirs: 1 / GAP_FACTOR <= ours.mean / theirs <= GAP_FACTOR,
        )


def _slides() -> Iterator[Claim]:
    for row in published.read("gal2017-mnist-error-at-1000-labels", kind="active"):
        function = row["method"].replace("least_confident", "variation_ratios")
        yield Claim(
            f"MNIST, `{function}`: error at 1,000 labels, %",
            float(row["test_error_percent"]),
            ".2f",
            ("gal2017", "gal2017-short") if function in ("random", "bald") else ("gal2017",),
            partial(error_at, ("mnist", "mcdo", function), 1000),
            lambda ours, theirs: ours.mean <= MOST_ERROR * theirs,
        )


def _batchbald() -> Iterator[Claim]:
    rows = published.read("batchbald-mnist", data="repeated")
    theirs = {row["function"]: 100 * float(row["accuracy_at_200"]) for row in rows}
    for function, accuracy in theirs.items():
        yield Claim(
            f"Repeated MNIST, `{function}`: accuracy at 200 labels, %",
            accuracy,
            ".1f",
            ("batchbald",),
            partial(accuracy_at, ("repeated", "mcdo", function), 200),
            lambda ours, theirs: ours.mean >= theirs - POINTS,
        )
    for better, worse in [("batchbald", "random"), ("random", "bald")]:
        yield Claim(
            f"Repeated MNIST: `{better}` leads `{worse}` at 200 labels, points",
            theirs[better] - theirs[worse],
            "+.1f",
            ("batchbald",),
            partial(lead_at, "repeated", better, worse, 200),
            lambda ours, theirs: ours.interval[0] > 0,
        )


CLAIMS = {"Thesis": [*_thesis()], "Slides": [*_slides()], "BatchBALD": [*_batchbald()]}
