from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from balearn.report.curves import in_step_with, labels_to_reach, lead, mean_curve
from balearn.report.statistics import FRACTION, NO_LIMITS, estimate, holm, shuffled_gap_tail


def curve(labels, accuracy):
    return {"n_train": np.array(labels, dtype=float), "accuracy": np.array(accuracy, dtype=float)}


@pytest.mark.parametrize("runs", [2, 3, 5, 30])
def test_interval_and_p_value_are_students(runs):
    values = np.random.default_rng(runs).normal(0.5, 1, runs)
    expected = stats.ttest_1samp(values, 0)
    assert estimate(values, NO_LIMITS).p_value == pytest.approx(expected.pvalue)
    assert estimate(values, NO_LIMITS).interval == pytest.approx(
        tuple(expected.confidence_interval())
    )


def test_one_run_has_no_interval_and_proves_nothing():
    alone = estimate([0.3], FRACTION)
    assert (alone.mean, alone.interval, alone.p_value) == (0.3, None, 1)


def test_an_interval_is_cut_to_what_is_possible():
    low, high = stats.ttest_1samp([0.9, 0.95, 1], 0).confidence_interval()
    assert high > 1
    assert estimate([0.9, 0.95, 1], FRACTION).interval == pytest.approx((low, 1))


def test_an_infinite_loss_proves_nothing():
    assert estimate([0.1, np.inf], NO_LIMITS).p_value == 1


def test_the_shuffled_gaps_are_those_of_every_permutation():
    scores = np.array([[4, 8, 12], [5, 5, 14], [10, 6, 8], [8, 8, 8]])
    shuffles = np.array(list(product(*map(permutations, scores)))).sum(axis=1)
    gaps = abs(shuffles[:, 0] - shuffles[:, 1])
    expected = [(gaps >= gap).mean() for gap in range(gaps.max() + 1)]
    assert shuffled_gap_tail(scores) == pytest.approx(expected)


def test_holm_on_a_worked_case():
    # Sorted: 0.005 × 4, 0.01 × 3, 0.03 × 2, and 0.04 × 1 raised to the one before it.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([]) == []


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(0, 0.1), min_size=1, max_size=12))
def test_holm_rejects_what_the_step_down_procedure_does(p_values):
    rejected = 0
    while (
        rejected < len(p_values) and sorted(p_values)[rejected] * (len(p_values) - rejected) <= 0.05
    ):
        rejected += 1
    kept = [p for p, adjusted in zip(p_values, holm(p_values), strict=True) if adjusted <= 0.05]
    assert sorted(kept) == sorted(p_values)[:rejected]


def test_a_lead_weighs_uneven_steps_and_cuts_at_the_span():
    uneven, zero = curve([20, 30, 34], [0.5, 0.7, 0.9]), curve([20, 30, 34], [0, 0, 0])
    assert lead(uneven, zero, (20, 34), "accuracy") == pytest.approx((10 * 0.6 + 4 * 0.8) / 14)
    assert lead(uneven, zero, (25, 32), "accuracy") == pytest.approx((5 * 0.65 + 2 * 0.75) / 7)
    assert lead(zero, uneven, (30, 30), "accuracy") == pytest.approx(-0.7)


@pytest.mark.parametrize("batches", [(10, 40), (1, 7), (30, 40), (10, 25), (10, 500)])
def test_one_curve_measured_in_two_batch_sizes_has_only_the_lead_put_in(batches):
    fine, coarse = (np.append(np.arange(20, 200, batch), 200) for batch in batches)
    ours, theirs = curve(fine, 1.02 - 8 / fine), curve(coarse, 1 - 8 / coarse)
    assert lead(ours, theirs, (20, 200), "accuracy") == pytest.approx(0.02)


def test_rounds_that_are_out_of_step_lose_most_of_the_bias():
    ours, theirs = (curve(n, -(n**2)) for n in (np.arange(20, 141, 10), np.arange(20, 146, 25)))
    bias_of_own_areas = (25**2 - 10**2) / 6  # the trapezoid rule's, on this parabola
    assert abs(lead(ours, theirs, (20, 140), "accuracy")) < bias_of_own_areas / 5


def test_a_curve_in_step_with_another_keeps_what_lies_beyond_it():
    fine, coarse = curve([20, 30, 40, 50, 60, 70, 80], range(7)), curve([20, 40, 60], range(3))
    assert in_step_with(fine, coarse)["accuracy"].tolist() == [0, 2, 4, 5, 6]


def test_a_threshold_is_reached_the_first_time_it_is_touched():
    dipping = curve([20, 30, 40, 50], np.float32([0.8, 0.9, 0.85, 0.95]))
    assert labels_to_reach(dipping, 0.9) == 30
    assert labels_to_reach(dipping, 0.951) is None


def test_the_mean_curve_stops_where_the_shortest_run_does():
    runs = {0: curve([20, 30, 40], [0.5, 0.7, 0.9]), 1: curve([20, 25], [0.3, 0.4])}
    labels, mean, band = mean_curve(runs, "accuracy", FRACTION)
    assert labels.tolist() == [20, 25]
    assert mean == pytest.approx([0.4, 0.5])
    assert band == pytest.approx(np.array([[0.3, 0.4], [0.5, 0.6]]))  # it spans the two runs
    _, _, band = mean_curve(runs | {2: curve([20, 25], [0.4, 0.5])}, "accuracy", FRACTION)
    assert band[1] - mean == pytest.approx([0.1 / 3**0.5 * stats.t.ppf(0.975, 2)] * 2)


def test_neighbouring_rounds_are_averaged_within_each_run():
    runs = {0: curve([1, 2, 3, 4], [0, 1, 2, 3]), 1: curve([1, 2, 3, 4], [1, 0, 3, 2])}
    labels, mean, band = mean_curve(runs, "accuracy", NO_LIMITS, most_points=2)
    assert (labels.tolist(), mean.tolist()) == ([1.5, 3.5], [0.5, 2.5])
    assert band.tolist() == [[0.5, 2.5]] * 2
