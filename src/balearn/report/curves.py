"""What is read off a learning curve."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from balearn.report.folder import Curve, Runs
from balearn.report.statistics import Estimate, estimate, half_width

Span = tuple[float, float]

# An accuracy of exactly 90% that passed through float32 is still 90%.
_ROUNDING = 1e-7


def common_span(curves: Iterable[Curve], axis: str = "n_train") -> Span | None:
    """The numbers of labels that every curve covers."""
    firsts, lasts = zip(*((curve[axis][0], curve[axis][-1]) for curve in curves), strict=True)
    return (max(firsts), min(lasts)) if max(firsts) <= min(lasts) else None


def area(curve: Curve, span: Span, axis: str = "n_train") -> float:
    """The area under the curve over `span`, divided by its length: the mean accuracy there."""
    (low, high), labels = span, curve[axis]
    knots = np.concatenate([[low], labels[(labels > low) & (labels < high)], [high]])
    heights = np.interp(knots, labels, curve["accuracy"])
    return float(np.trapezoid(heights, knots) / (high - low) if high > low else heights[0])


def labels_to_reach(curve: Curve, threshold: float, axis: str = "n_train") -> float | None:
    reached = curve["accuracy"] >= threshold - _ROUNDING
    return float(curve[axis][reached.argmax()]) if reached.any() else None


@dataclass(frozen=True)
class Reach:
    reached: int
    runs: int
    labels: Estimate | None  # only if every run got there: a mean of the lucky ones would flatter


def reach(runs: Runs, threshold: float, axis: str = "n_train") -> Reach:
    found = [labels_to_reach(curve, threshold, axis) for curve in runs.values()]
    counts = [count for count in found if count is not None]
    return Reach(len(counts), len(found), estimate(counts) if len(counts) == len(found) else None)


def mean_curve(
    runs: Runs, column: str, axis: str = "n_train", most_points: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Labels, the mean over runs and its band's half width, as far as every run goes.

    The band is the 95% interval. That of two runs would fill any figure, so there it spans the two.
    To keep to `most_points`, neighbouring rounds are averaged, within each run.
    """
    curves = list(runs.values())
    low, high = common_span(curves, axis) or (np.inf, -np.inf)
    labels = np.unique(np.concatenate([curve[axis] for curve in curves]))
    labels = labels[(labels >= low) & (labels <= high)]
    values = np.array([np.interp(labels, curve[axis], curve[column]) for curve in curves])
    if most_points is not None and len(labels) > most_points:
        blocks = np.array_split(np.arange(len(labels)), most_points)
        labels = np.array([labels[block].mean() for block in blocks])
        values = np.column_stack([values[:, block].mean(axis=1) for block in blocks])
    mean = values.mean(axis=0)
    if len(curves) > 2:
        return labels, mean, half_width(values.std(axis=0, ddof=1), len(curves))
    return labels, mean, np.ptp(values, axis=0) / 2 if len(curves) == 2 else None
