"""One file outside the package adds a function, a posterior, a recipe and a network."""

import json
import shutil

import pytest
from studies import ROOT, SEARCH, assert_same_results, plan_of, results, run, run_here

from balearn.base.errors import InputError

RIDGE = {"name": "ridge", "base": "four:Ridge", "kind": "posterior", "noise": 10}
ALL_FOUR = {
    "functions": ["four:spread"],
    "models": ["mcdo", RIDGE],
    "recipe": [{"name": "plain", "base": "four:train", "steps": 20}],
    "network": "four:Net",
    "timing.batches": 1,
}


@pytest.fixture(autouse=True)
def beside_the_study(tmp_path):
    shutil.copy(ROOT / "tests/own_methods.py", tmp_path / "four.py")


def test_a_study_runs_all_four_resumes_and_reports(tmp_path):
    run_here(out := tmp_path / "out", ALL_FOUR, {"loop.budget": 30})
    run(out, ALL_FOUR)
    found = run_here(tmp_path / "whole", ALL_FOUR)
    assert_same_results(out, tmp_path / "whole")
    assert found.retrained.tolist() == [True, False, False, True, True, True]
    assert (found.groupby("model").accuracy.max() > 0.6).all() and (found.epistemic > 1e-3).all()
    networks = json.loads((out / "study.json").read_text())["networks"]
    assert [network["weights"] for network in networks] == [40 + 1450, None]
    assert all(name in (out / "report.html").read_text() for name in ("four:Net", "four:spread"))


def test_our_recipes_train_ones_own_network_and_search_only_what_it_has(tmp_path):
    changes = {"network": "four:Net", "recipe": ["thesis", "frugal"], "frugal.effort": 3}
    changes |= {"models": ["mcdo", "bbb", RIDGE], "functions": ["bald"], "loop.budget": 30}
    found = run_here(out := tmp_path / "out", SEARCH, changes)
    assert set(found.model) == {"mcdo", "ridge"} and (found.epistemic > 1e-4).all()
    assert set(results(out, "trials")) & {"learning_rate", "dropout_1"} == {"learning_rate"}
    assert set(results(out, "trials").model) == {"mcdo"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network": "four:Nett"}, "does not define 'Nett'"),
        ({"network": "resnet"}, "module:attribute"),
        ({"recipe": "absent:train"}, "cannot find the module"),
    ],
)
def test_a_wrong_name_is_refused_before_any_job(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        plan_of(tmp_path / "out", changes)


@pytest.mark.parametrize("kind", ["recipe", "network"])
def test_editing_one_redoes_its_cells(tmp_path, kind):
    before = plan_of(tmp_path / "out", {kind: ALL_FOUR[kind]})
    (tmp_path / "four.py").write_text((tmp_path / "four.py").read_text() + "EDITED = True\n")
    assert plan_of(tmp_path / "out", {kind: ALL_FOUR[kind]}).cells[0].job not in before.jobs
