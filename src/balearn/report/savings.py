"""How many fewer labels than its baseline a candidate needs to reach an accuracy."""

from dataclasses import dataclass

import numpy as np

from balearn.report.comparisons import Comparison
from balearn.report.curves import in_step_with, labels_to_reach
from balearn.report.folder import Study
from balearn.report.metrics import ACCURACY, Metric
from balearn.report.questions import Match, mean_by_run


@dataclass(frozen=True)
class Saving:
    labels: float | None  # None unless the candidate always got there, and not only at the start
    share: float | None  # of the baseline's labels
    at_least: bool | None  # some baseline run never got there, and counts with the labels it had
    passed_at_start: int  # runs in which either side was there before it had acquired anything


def counted_metric(study: Study) -> Metric:
    """Thresholds are accuracies, so they mean nothing for a loss."""
    return study.metric if study.metric.higher_is_better else ACCURACY


def counted_axis(comparison: Comparison) -> str:
    """A saving needs no common range, so that of a recipe always counts validation labels."""
    return "n_labels" if comparison.question == "recipe" else comparison.axis


def savings(study: Study, comparison: Comparison) -> dict[float, Saving]:
    """By threshold."""
    matches = comparison.matches
    if comparison.question != "recipe":  # a recipe's partner has its function, and so its batch
        matches = [(run, in_step_with(a, b), in_step_with(b, a)) for run, a, b in matches]
    axis, column = counted_axis(comparison), counted_metric(study).column
    return {t: _saving(matches, t, axis, column) for t in comparison.grid.thresholds}


def _saving(matches: list[Match], threshold: float, axis: str, column: str) -> Saving:
    needed, usual, passed = [], [], set()
    ours_short = theirs_short = acquired = False
    for run, ours, theirs in matches:
        our_count, their_count = (
            labels_to_reach(curve, threshold, axis, column) for curve in (ours, theirs)
        )
        at_start = our_count == ours[axis][0], their_count == theirs[axis][0]
        if any(at_start):
            passed.add(run)
        acquired |= not all(at_start)
        ours_short |= our_count is None
        theirs_short |= their_count is None
        needed.append((run, our_count or ours[axis][-1]))
        usual.append((run, their_count or theirs[axis][-1]))
    if ours_short or not acquired:
        return Saving(None, None, None, len(passed))
    candidate, baseline = (float(np.mean([*mean_by_run(c).values()])) for c in (needed, usual))
    return Saving(baseline - candidate, 1 - candidate / baseline, theirs_short, len(passed))
