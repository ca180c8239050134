import numpy as np
import pytest

from balearn.report.health import warnings


def test_a_sound_study_has_no_warnings_though_classical_has_no_variance(folder):
    assert warnings(folder.simulate(models=("classical", "mcdo"), trials=5).study, "mnist") == []


def test_rounds_at_chance_are_counted(folder):
    folder.simulate(accuracy=lambda *cell: [0.6, 0.101 if cell[3] == "margin" else 0.19, 0.7])
    (warning,) = warnings(folder.study, "mnist")
    assert "3 rounds collapsed to chance" in warning
    assert "mcdo with margin (3)" in warning


def test_always_guessing_the_common_class_is_a_collapse(folder):
    folder.simulate(classes=("common", "rare"), accuracy=lambda *cell: [0.95])
    folder.edit_table("results", lambda rows: rows.assign(balanced_accuracy=0.5))
    assert "6 rounds collapsed" in warnings(folder.study, "mnist")[0]


def test_low_accuracy_among_many_classes_is_not_a_collapse(folder):
    folder.simulate(classes=tuple(map(str, range(1000))), accuracy=lambda *cell: [0.01])
    assert warnings(folder.study, "mnist") == []


def test_a_posterior_without_variance_is_named(folder):
    folder.simulate(models=("classical", "mcdo", "bbb"), rounds=2).edit_table(
        "results", lambda rows: rows.assign(epistemic=np.where(rows["model"] == "mcdo", 0.1, 1e-8))
    )
    (warning,) = warnings(folder.study, "mnist")
    assert "no variance in 12 rounds: bbb with random (6) and bbb with margin (6)." in warning


@pytest.mark.parametrize(
    ("mcdo", "aleatoric", "expected"),
    [(0.118, 0.1, "beside 0.12 for mcdo"), (0.03, 0.5, "of 0.5 in all"), (0.03, 0.1, None)],
)
def test_a_nearly_dead_posterior_is_named(folder, mcdo, aleatoric, expected):
    def change(rows):
        epistemic = np.where(rows["model"] == "mcdo", mcdo, 0.002)
        return rows.assign(epistemic=epistemic, aleatoric=aleatoric)

    folder.simulate(models=("mcdo", "bbb"), rounds=2).edit_table("results", change)
    start = "mnist: the posterior of bbb has almost no variance. Its epistemic uncertainty averages"
    found = [warning.partition(" It predicts")[0] for warning in warnings(folder.study, "mnist")]
    assert found == ([f"{start} 0.002 nats, {expected}."] if expected else [])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"learning_rate": 0.045}, "learning_rate near the top (size 50 and 100)"),
        ({"dropout": 0.06}, "dropout near the bottom (size 50 and 100)"),
        ({"learning_rate": 0.001, "batch_size": 16}, None),  # at the edge only on a linear scale
    ],
)
def test_an_optimum_at_the_edge_is_judged_on_the_scale_searched(folder, values, expected):
    folder.simulate(trials=3).edit_table("trials", lambda rows: rows.assign(**values))
    found = [warning.rpartition(": ")[2] for warning in warnings(folder.study, "mnist")]
    assert found == ([f"{expected}."] if expected else [])


def test_a_search_in_which_every_trial_failed_is_named(folder):
    folder.simulate(trials=2, sizes=(50,))
    folder.edit_table("trials", lambda rows: rows.assign(status="failed", brier=None))
    assert warnings(folder.study, "mnist") == [
        "mnist: every trial of the search for mcdo at size 50 failed."
    ]
