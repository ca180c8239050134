"""How often the verdict is wrong, and how often it finds what is there.

    python benchmarks/verdicts.py [STUDIES] [DESIGN]

Simulated studies go through the report's own comparison code. Nothing is trained.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from report.repeats import UNEQUAL, design

from balearn.report.findings import findings
from balearn.report.statistics import ALPHA, NO_LIMITS, estimate, holm

PLANTED = 0.03  # of accuracy, for bald; NLL falls by three times that
MARGIN, TWO_MODELS = {"baseline": "margin"}, ("mcdo", "bbb")
PAIR = {"baseline": {"model": "mcdo", "function": "margin"}, "metric": "nll"}
GAINS = {
    "The defaults, 3 models": design(models=("classical", *TWO_MODELS)),
    "Baseline `margin`, 2 models": design(models=TWO_MODELS, report=MARGIN),
    "Baseline `mcdo` with `margin`, on NLL": design(models=TWO_MODELS, report=PAIR),
    "Unequal batches": design(batches=UNEQUAL),
    "Unequal batches, a fifth of the noise": design(batches=UNEQUAL, noise=0.002),
}
RANKS = {
    "3 datasets": design(3, report=MARGIN),
    "3 datasets, 10 runs": design(3, runs=10, report=MARGIN),
    "3 datasets, unequal batches": design(3, batches=UNEQUAL),
    "3 datasets with identical results": design(3, report=MARGIN, copies=True),
}


def studies(chosen, count, planted=None):
    with TemporaryDirectory() as scratch:
        for study in chosen.repeat(Path(scratch), count, planted, seed=2 if planted else 1):
            yield findings(study)


def decided(found):
    return any(finding.outcome != "cannot tell" for finding in found)


def by_own_areas(found):
    """The control: would a trapezoid over each curve's own rounds have named a winner?"""

    def area(curve):
        return np.trapezoid(curve["accuracy"], curve["n_train"])

    gaps = ([area(a) - area(b) for _, a, b in f.comparison.matches] for f in found.gains)
    return min(holm([estimate(runs, NO_LIMITS).p_value for runs in gaps])) <= ALPHA


def gain_row(chosen, count):
    null = [
        (decided(found.gains), by_own_areas(found) if chosen.batches else np.nan)
        for found in studies(chosen, count)
    ]
    power = [
        any(
            f.outcome == "better" and f.comparison.candidate in ("bald", "mcdo with bald")
            for f in found.gains
        )
        for found in studies(chosen, min(count, 1000), {"bald": PLANTED})
    ]
    return *np.mean(null, axis=0), np.mean(power)


def rank_row(chosen, count):
    null = [
        (
            decided([*found.gains, *found.ranks]),
            decided(found.ranks),
            np.mean([finding.p <= ALPHA for finding in found.ranks]),
        )
        for found in studies(chosen, count)
    ]
    planted = [
        (
            decided(f for f in found.ranks if f.candidate != "bald"),
            any(f.outcome == "better" and f.candidate == "bald" for f in found.ranks),
        )
        for found in studies(chosen, min(count, 1000), {"bald": PLANTED})
    ]
    return *np.mean(null, axis=0), *np.mean(planted, axis=0)


def table(header, designs, row, count, only):
    print(f"\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for name in (name for name in designs if only in (None, name)):
        shares = ("" if np.isnan(s) else f"{100 * s:.1f}" for s in row(designs[name], count))
        print(f"| {name} | {' | '.join(shares)} |", flush=True)


def run(count=1000, only=None):
    print(f"Percent of {count:,} studies. Power is for {100 * PLANTED:g} points, in up to 1,000.")
    header = ["Design", "Any false finding", "The same, by each curve's own area", "Power"]
    table(header, GAINS, gain_row, count, only)
    header = ["Design", "Any false finding", "One in ranks", "One rank test, uncorrected"]
    header += ["A false rank beside a true one", "Power of ranks"]
    table(header, RANKS, rank_row, count, only)


if __name__ == "__main__":
    run(*map(int, sys.argv[1:2]), *sys.argv[2:3])
