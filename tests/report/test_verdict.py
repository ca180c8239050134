from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from balearn.report.comparisons import findings, gain_splits, win_counts
from balearn.report.verdict import conditions, verdict

MODELS = ("classical", "mcdo", "vgdo", "bbb")
FUNCTIONS = ("random", "least_confident", "margin", "entropy", "bald")


def outcomes(study):
    return {f.comparison.candidate: f.outcome for f in findings(study, "mnist")}


def redrawn(grid, rng, planted):
    """Curves with luck by run, by model and by function within a run, and by cell and round."""
    labels = 20.0 + 10 * np.arange(6)
    luck = {(name, run): rng.normal(0, 0.01) for name in MODELS + FUNCTIONS for run in range(5)}
    shared = rng.normal(0, 0.03, 5)

    def curve(model, function, run):
        shift = shared[run] + luck[model, run] + luck[function, run] + planted.get(function, 0)
        noise = rng.normal(0, 0.002) - rng.exponential(0.01, len(labels))
        return {"n_train": labels, "accuracy": 0.5 + labels / 300 + shift + noise}

    pairs = {pair: {run: curve(*pair, run) for run in runs} for pair, runs in grid.pairs.items()}
    return replace(grid, pairs=pairs)


def repeated(folder, studies, planted):
    study = folder.simulate(models=MODELS, functions=FUNCTIONS, runs=5, rounds=2).study
    (grid,), rng = study.grids, np.random.default_rng(0)
    for _ in range(studies):
        study.grids = [redrawn(grid, rng, planted)]
        yield outcomes(study)


def test_with_no_true_difference_a_winner_is_declared_in_at_most_5_percent_of_studies(folder):
    false = sum(set(found.values()) != {"cannot tell"} for found in repeated(folder, 400, {}))
    assert 0 < false <= stats.binom.ppf(0.95, 400, 0.05)


def test_planted_differences_are_found(folder):
    for found in repeated(folder, 20, {"margin": 0.1, "entropy": -0.1}):
        assert (found["margin"], found["entropy"]) == ("better", "worse")


def test_runs_are_the_unit_and_models_are_averaged_within_them(folder):
    gains = {"mcdo": [0.01, 0.03, 0.02], "bbb": [0.03, 0.05, 0.10]}

    def accuracy(dataset, recipe, model, function, run):
        return np.full(3, 0.5 + 0.1 * run + gains[model][run] * (function == "margin"))

    (found,) = findings(folder.simulate(models=("mcdo", "bbb"), accuracy=accuracy).study, "mnist")
    expected = stats.ttest_1samp([0.02, 0.04, 0.06], 0)
    assert found.comparison.gain.runs == 3
    assert found.comparison.gain.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert found.adjusted_p == pytest.approx(expected.pvalue)
    assert (found.outcome, found.runs_needed) == ("cannot tell", 5)


def test_only_runs_that_both_sides_finished_are_compared(folder):
    curves = {("random", 0): 0.5, ("random", 1): 0.9, ("margin", 0): 0.6, ("margin", 2): 0.2}
    folder.simulate(accuracy=lambda *cell: [curves[cell[3:]]] * 2 if cell[3:] in curves else None)
    (found,) = findings(folder.study, "mnist")
    assert (found.comparison.gain.mean, found.comparison.gain.runs) == (pytest.approx(0.1), 1)


def test_a_stream_that_ends_early_is_compared_where_both_have_labels(folder):
    curves = {"random": [0.5, 0.6, 0.9, 0.9], "margin": [0.5, 0.8]}
    (found,) = findings(folder.simulate(accuracy=lambda *cell: curves[cell[3]]).study, "mnist")
    assert found.comparison.span == (20, 30)
    assert found.comparison.gain.mean == pytest.approx(0.1)


def test_two_runs_that_agree_on_one_test_image_prove_nothing(folder):
    folder.simulate(runs=2, accuracy=lambda *cell: [0.5 + 1e-4 * (cell[3] == "margin")] * 2)
    assert outcomes(folder.study) == {"margin": "cannot tell"}


def test_a_model_gets_no_credit_for_a_function_that_classical_cannot_run(folder):
    folder.simulate(
        models=("classical", "mcdo"),
        functions=("random", "bald"),
        accuracy=lambda *cell: [0.9 if cell[3] == "bald" else 0.5] * 2,
    )
    gains = {
        f.comparison.candidate: f.comparison.gain.mean for f in findings(folder.study, "mnist")
    }
    assert gains == pytest.approx({"bald": 0.4, "mcdo": 0})


def test_the_verdict_names_winners_losers_and_the_undecided(folder):
    worth = {"margin": 3, "entropy": 0.3}
    folder.simulate(models=("classical", "mcdo"), functions=FUNCTIONS[:4], runs=5, worth=worth)
    functions, models = verdict(folder.study, "mnist")
    assert functions.headline == (
        "margin beats random choice. entropy is worse than random choice. "
        "We cannot tell whether least_confident differs from random choice."
    )
    assert "Training labels saved: " in functions.details
    assert models.headline == "We cannot tell whether mcdo differs from classical."
    assert "would probably settle it" in models.details


def test_the_verdict_says_what_it_cannot_test(folder):
    functions, models = verdict(folder.simulate(runs=1).study, "mnist")
    assert "cannot tell" in functions.headline
    assert "at least 2" in functions.details
    assert models.headline == "Not tested: that takes classical and a Bayesian model."
    functions, _ = verdict(folder.simulate(functions=("margin", "entropy")).study, "mnist")
    assert functions.headline == "Not tested: that takes random and another function."


def test_a_recipes_gain_is_split_with_every_label_counted(folder):
    def accuracy(dataset, recipe, model, function, run):
        rising = 0.4 + 0.01 * np.arange(15)  # 0.1 for 100 labels, which validation costs thesis
        return rising + (recipe == "frugal") * (0.2 + 0.05 * (function == "margin"))

    study = folder.simulate(recipes=("frugal", "thesis"), accuracy=accuracy).study
    (split,) = gain_splits(study, "mnist")
    assert (split.baseline, split.axis, split.span) == ("thesis", "n_labels", (120, 160))
    parts = split.total.mean, split.from_recipe.mean, split.from_choice.mean
    assert parts == pytest.approx((0.35, 0.3, 0.05))
    *per_recipe, untested, answer = verdict(study, "mnist")
    assert [a.scope for a in (*per_recipe, untested)] == ["frugal recipe", "thesis recipe", ""]
    assert answer.headline == "frugal beats the thesis recipe."
    assert "At 120 to 160 labels, validation included, frugal with margin" in answer.details
    assert "+30.00 from the recipe and +5.00 from the choice of images" in answer.details
    frugal, thesis = (conditions(study, grid) for grid in study.grids)
    assert "Pretraining was used" in frugal
    assert thesis == (
        "3 runs to 160 training labels, which is 260 with validation. "
        "The hyperparameter search saw 250 labels."
    )


@pytest.mark.parametrize("budget", [40, 120, 140])
def test_recipes_whose_totals_hardly_overlap_are_compared_on_training_labels(folder, budget):
    study = folder.simulate(recipes=("thesis", "frugal"), rounds=budget // 10 - 1).study
    (split,) = gain_splits(study, "mnist")
    assert (split.axis, split.span) == ("n_train", (20, budget))
    assert f"Range compared: 20 to {budget} training labels." in verdict(study, "mnist")[-1].details


def test_an_undecided_leader_has_its_savings_with_a_caution(folder):
    curves = {"random": [0.5, 0.6, 0.8], "margin": [0.5, 0.8, 0.8]}
    folder.simulate(runs=1, accuracy=lambda *cell: curves[cell[3]])
    details = verdict(folder.study, "mnist")[0].details
    assert "Training labels saved by margin, perhaps by chance: 10 at 80%." in details


def test_an_undecided_leader_that_saves_next_to_nothing_has_no_savings(folder):
    curves = {"random": [0.5, 0.6, 0.8], "margin": [0.5, 0.7, 0.8]}
    folder.simulate(runs=1, accuracy=lambda *cell: curves[cell[3]])
    details = verdict(folder.study, "mnist")[0].details
    assert "The undecided gain is +5.00 points." in details and "saved" not in details


def test_thresholds_that_both_reach_at_once_are_left_out_of_the_savings(folder):
    curves = {"random": [0.86, 0.87, 0.9], "margin": [0.86, 0.9, 0.9]}
    folder.simulate(runs=5, accuracy=lambda *cell: curves[cell[3]])
    assert "Training labels saved: 10 at 90%." in verdict(folder.study, "mnist")[0].details


def test_wins_are_counted_by_model_and_run_with_ties_as_halves(folder):
    heights = {"random": [0.5, 0.5, 0.5, 0.5], "margin": [0.6, 0.6, 0.5, 0.4]}
    folder.simulate(runs=4, accuracy=lambda *cell: [heights[cell[3]][cell[4]]] * 2)
    wins, played = win_counts(folder.study.grids[0])
    assert (wins.tolist(), played.tolist()) == ([[0, 1.5], [2.5, 0]], [[0, 4], [4, 0]])
