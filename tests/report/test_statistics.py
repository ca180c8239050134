import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from balearn.report.curves import area, labels_to_reach, mean_curve
from balearn.report.statistics import Estimate, estimate, holm, runs_needed


def curve(labels, accuracy):
    return {"n_train": np.array(labels, dtype=float), "accuracy": np.array(accuracy, dtype=float)}


@pytest.mark.parametrize("runs", [2, 3, 5, 30])
def test_interval_and_p_value_are_students(runs):
    values = np.random.default_rng(runs).normal(0.5, 1, runs)
    expected = stats.ttest_1samp(values, 0)
    assert estimate(values).p_value == pytest.approx(expected.pvalue)
    assert estimate(values).interval == pytest.approx(tuple(expected.confidence_interval()))


def test_one_run_has_no_interval_and_proves_nothing():
    alone = estimate([0.3])
    assert (alone.mean, alone.interval, alone.p_value) == (0.3, None, 1)
    assert runs_needed(alone, 0.05) is None


def test_holm_on_a_worked_case():
    # Sorted: 0.005 × 4, 0.01 × 3, 0.03 × 2, and 0.04 × 1 raised to the one before it.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([]) == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(0, 0.1), min_size=1, max_size=12))
def test_holm_rejects_what_the_step_down_procedure_does(p_values):
    rejected = 0
    while (
        rejected < len(p_values) and sorted(p_values)[rejected] * (len(p_values) - rejected) <= 0.05
    ):
        rejected += 1
    kept = [p for p, adjusted in zip(p_values, holm(p_values), strict=True) if adjusted <= 0.05]
    assert sorted(kept) == sorted(p_values)[:rejected]


@pytest.mark.parametrize(("effect", "runs"), [(0.2, 199), (0.5, 34), (0.8, 15), (1, 10), (50, 3)])
def test_runs_needed_match_the_power_tables(effect, runs):
    assert runs_needed(Estimate(-effect, 1, 2), 0.05) == runs


def test_the_runs_needed_settle_it_four_times_in_five():
    runs = runs_needed(Estimate(1, 1.5, 3), 0.05 / 7)
    studies = np.random.default_rng(0).normal(1, 1.5, (4000, runs))
    assert 0.78 < (stats.ttest_1samp(studies, 0, axis=1).pvalue < 0.05 / 7).mean() < 0.85
    assert runs_needed(Estimate(0.01, 1, 5), 0.05) is None


def test_area_weighs_uneven_steps_and_cuts_at_the_span():
    uneven = curve([20, 30, 34], [0.5, 0.7, 0.9])
    assert area(uneven, (20, 34)) == pytest.approx((10 * 0.6 + 4 * 0.8) / 14)
    assert area(uneven, (25, 32)) == pytest.approx((5 * 0.65 + 2 * 0.75) / 7)
    assert area(uneven, (30, 30)) == pytest.approx(0.7)


def test_a_threshold_is_reached_the_first_time_it_is_touched():
    dipping = curve([20, 30, 40, 50], np.float32([0.8, 0.9, 0.85, 0.95]))
    assert labels_to_reach(dipping, 0.9) == 30
    assert labels_to_reach(dipping, 0.951) is None


def test_the_mean_curve_stops_where_the_shortest_run_does():
    runs = {0: curve([20, 30, 40], [0.5, 0.7, 0.9]), 1: curve([20, 25], [0.3, 0.4])}
    labels, mean, half = mean_curve(runs, "accuracy")
    assert labels.tolist() == [20, 25]
    assert mean == pytest.approx([0.4, 0.5])
    assert half == pytest.approx([0.1, 0.1])  # two runs: the band spans them
    _, _, half = mean_curve(runs | {2: curve([20, 25], [0.4, 0.5])}, "accuracy")
    assert half == pytest.approx([0.1 / 3**0.5 * stats.t.ppf(0.975, 2)] * 2)


def test_neighbouring_rounds_are_averaged_within_each_run():
    runs = {0: curve([1, 2, 3, 4], [0, 1, 2, 3]), 1: curve([1, 2, 3, 4], [1, 0, 3, 2])}
    labels, mean, half = mean_curve(runs, "accuracy", most_points=2)
    assert (labels.tolist(), mean.tolist(), half.tolist()) == ([1.5, 3.5], [0.5, 2.5], [0, 0])
