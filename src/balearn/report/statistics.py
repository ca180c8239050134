"""Student's t over runs, Holm's correction, and how many runs a question needs."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special  # scipy.stats takes several times as long to import

ALPHA = 0.05
POWER = 0.8
MOST_RUNS = 1000


@dataclass(frozen=True)
class Estimate:
    """A mean over runs. One run has no deviation, so no interval and no test."""

    mean: float
    deviation: float | None
    runs: int

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.deviation is None:
            return None
        half = float(half_width(self.deviation, self.runs))
        return self.mean - half, self.mean + half

    @property
    def p_value(self) -> float:
        """Two-sided, against a true mean of zero."""
        if self.deviation is None or self.mean == 0:
            return 1.0
        if self.deviation == 0:
            return 0.0
        t = abs(self.mean) / self.deviation * self.runs**0.5
        return float(2 * special.stdtr(self.runs - 1, -t))


def estimate(values: ArrayLike, least_deviation: float = 0.0) -> Estimate:
    sample = np.asarray(values, dtype=float)
    deviation = max(float(sample.std(ddof=1)), least_deviation) if len(sample) > 1 else None
    return Estimate(float(sample.mean()), deviation, len(sample))


def half_width(deviation: ArrayLike, runs: int) -> np.ndarray:
    """Of the 95% t interval around a mean."""
    return special.stdtrit(runs - 1, 1 - ALPHA / 2) * np.asarray(deviation) / runs**0.5


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false finding among them is at most the level."""
    order = np.argsort(p_values)
    stepped = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    return adjusted.tolist()


def runs_needed(seen: Estimate, level: float) -> int | None:
    """The fewest runs, more than were made, that give a t test at `level` 80% power.

    It takes the mean and deviation seen as true. None if there is no deviation to go by, or if
    `MOST_RUNS` would not do.
    """
    if not seen.deviation or seen.runs >= MOST_RUNS:
        return None
    effect = abs(seen.mean) / seen.deviation

    def enough(runs: int) -> bool:
        critical = special.stdtrit(runs - 1, 1 - level / 2)
        missed = special.nctdtr(runs - 1, effect * runs**0.5, critical)
        return not missed > 1 - POWER  # far in the tail, where nothing is missed, SciPy gives NaN

    candidates = range(seen.runs + 1, MOST_RUNS + 1)
    position = bisect_left(candidates, True, key=enough)
    return candidates[position] if position < len(candidates) else None
