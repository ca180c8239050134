"""A cheaper, seeded part of benchmarks/verdicts.py."""

import pytest
from report.repeats import UNEQUAL, design
from scipy import stats

from balearn.report.findings import findings

STUDIES = 150
THREE = ("random", "margin", "bald")


def decided(study):
    found = findings(study)
    gains = {(f.comparison.candidate, f.outcome) for f in found.gains}
    ranks = {(f"{f.candidate}'s rank", f.outcome) for f in found.ranks}
    return {(name, outcome) for name, outcome in gains | ranks if outcome != "cannot tell"}


@pytest.mark.parametrize(
    "chosen",
    [
        design(models=("classical", "mcdo"), functions=THREE, report={"baseline": "margin"}),
        design(batches=UNEQUAL, noise=0.002),
        design(3, functions=THREE, copies=True),
    ],
    ids=["another baseline", "unequal batches", "ranks"],
)
def test_with_no_true_difference_at_most_5_percent_of_studies_name_a_winner(tmp_path, chosen):
    false = sum(bool(decided(study)) for study in chosen.repeat(tmp_path, STUDIES))
    assert false <= stats.binom.ppf(0.95, STUDIES, 0.05)


def test_planted_differences_are_found_in_gains_and_ranks(tmp_path):
    chosen = design(2, runs=10, batches=UNEQUAL, report={"metric": "nll"})
    for study in chosen.repeat(tmp_path, 5, {"margin": 0.06, "bald": -0.06}):
        assert decided(study) >= {("margin", "better"), ("bald", "worse")}
    for study in chosen.repeat(tmp_path, 5, {"random": -0.06, "margin": 0.06}):
        assert ("margin's rank", "better") in decided(study)
