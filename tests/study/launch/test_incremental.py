"""Each test starts from a moved copy of one finished study, and checks exactly what ran."""

import os
import shutil

import pytest
from studies import (
    BALEARN,
    SEARCH,
    assert_same_results,
    call,
    command,
    jobs_that_ran,
    plan_of,
    results,
    run,
    run_here,
    status,
)

import balearn
from balearn.study.folder import StudyFolder
from balearn.study.status import StudyStatus

SEARCH_JOB = "search digits mcdo at 30"
ALL_ROUNDS = [0, 1, 2]


def cell(model="mcdo", function="margin", run=0):
    return f"digits thesis {model} {function} run {run}"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    run(out := tmp_path_factory.mktemp("original") / "out", SEARCH)
    return out


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


def test_moving_or_touching_redoes_nothing(out):
    files = sorted(path for path in out.rglob("*") if path.is_file())
    for age, path in enumerate(files):  # inputs end up newer than what is made from them
        os.utime(path, (later := 2e9 if "data" in path.parts else 1e9 + age, later))
    run(out, SEARCH)
    assert "Nothing to be done" in (out / "logs/snakemake.log").read_text()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"functions": ["margin", "bald"]}, {cell(function="bald"): ALL_ROUNDS}),
        ({"models": ["mcdo", "classical"]}, {cell("classical"): ALL_ROUNDS}),
        ({"runs": 2}, {cell(run=1): ALL_ROUNDS}),
        ({"loop.budget": 60}, {cell(): [3, 4]}),
        ({"loop.budget": 30}, {cell(): []}),
        ({"report.thresholds": [0.1]}, {}),
    ],
)
def test_only_what_is_new_is_computed(out, tmp_path, changes, expected):
    run(out, SEARCH, changes)
    assert jobs_that_ran(out) == expected
    assert "rule page" in (out / "logs/snakemake.log").read_text()
    run_here(tmp_path / "fresh", SEARCH, changes)
    assert_same_results(out, tmp_path / "fresh")


def test_looking_at_a_change_adopts_nothing(out):
    before = (out / "work/plan.json").read_bytes()
    assert "digraph" in call([*command(out, SEARCH, {"runs": 2}), "--", "--dag"]).stdout
    assert (out / "work/plan.json").read_bytes() == before


def test_a_raised_budget_counts_the_rounds_already_done(out):
    now = StudyStatus.read(StudyFolder(out), plan_of(out, SEARCH, {"loop.budget": 60}))
    assert [(job.steps_done, job.steps) for job in now.in_state("waiting")] == [(3, 5)]


def test_changing_back_costs_nothing(out, original):
    run(out, SEARCH, {"loop.batch": 20})
    assert jobs_that_ran(out) == {cell(): [0, 1]}
    run(out, SEARCH)
    assert jobs_that_ran(out) == {}
    assert_same_results(out, original)


@pytest.mark.parametrize("new_winner", [False, True])
def test_more_trials_redo_cells_only_for_a_new_winner(tmp_path, new_winner):
    run_here(tmp_path / "scout", SEARCH, {"search.trials": 12})
    brier = results(tmp_path / "scout", "trials").brier
    trial = next(n for n in range(1, 12) if (brier[n] < brier[:n].min()) == new_winner)
    run_here(out := tmp_path / "out", SEARCH, {"search.trials": trial})
    run(out, SEARCH, {"search.trials": trial + 1})
    assert jobs_that_ran(out) == {SEARCH_JOB: [trial], cell(): ALL_ROUNDS if new_winner else []}


def test_an_upgrade_redoes_nothing_and_status_says_so(tmp_path, monkeypatch):
    current = balearn.__version__
    monkeypatch.setattr(balearn, "__version__", "0.0.1")
    run_here(out := tmp_path / "out")
    run(out, {"runs": 2})
    assert jobs_that_ran(out) == {cell(run=1): ALL_ROUNDS}
    assert status(out)["versions"] == {"0.0.1": 1, current: 1}
    assert "different versions" in call([*BALEARN, "status", str(out)]).stdout


def test_editing_ones_own_method_redoes_its_cells(tmp_path, gate):
    changes = {"functions": ["margin", "methods:gated"]}
    before = plan_of(tmp_path / "out", changes)
    with (tmp_path / "methods.py").open("a") as file:
        file.write("# edited\n")
    after = plan_of(tmp_path / "out", changes)
    assert [entry.job in before.jobs for entry in after.cells] == [True, False]


def test_damaged_files_are_reported_and_made_good(out, original):
    damaged = [*out.glob("work/cells/*"), max(out.glob("work/checkpoints/*margin*/*"))]
    for path in [*damaged, out / "results.parquet"]:
        path.write_bytes(path.read_bytes()[:-30])
    (table := out / "tables/labels_to_accuracy.tex").unlink()
    done = run(out, SEARCH)
    assert jobs_that_ran(out) == {cell(): [2]}
    assert all(path.name in done.stdout for path in damaged)
    assert_same_results(out, original)
    assert table.exists()
