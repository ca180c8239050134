"""The results page says what results/published/ holds, and each claim is judged by its rule."""

import csv
import importlib
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from studies import ROOT

from balearn import InputError
from balearn.base.storage import read_json, read_table, write_json, write_table
from balearn.settings.reading import PRESETS, merge, read_study
from balearn.settings.yaml_text import read_yaml
from balearn.study.folder import StudyFolder
from balearn.study.plan.grid import plan_study

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "scripts")
    names = ["conclusions", "publish", "recording", "tables"]
    conclusions, publish, recording, tables = map(importlib.import_module, names)

CLAIMS = {claim.text: claim for claims in tables.CLAIMS.values() for claim in claims}


def test_the_page_and_its_figures_are_those_of_the_kept_results():
    for name in publish.PAGES:
        assert (ROOT / name).read_text() == publish.page(ROOT, name), "make docs"
    for path, experiment, _ in publish.drawn(ROOT):
        with Image.open(path) as figure:
            assert figure.text["Source"] == experiment.digest, "make docs"


@pytest.mark.parametrize("folder", sorted(ROOT.glob("results/published/*/")), ids=lambda p: p.name)
def test_a_kept_experiment_is_small_and_can_be_run_again(folder, tmp_path):
    assert read_yaml(folder / "study.yaml") == read_yaml(recording.study_files(ROOT)[folder.name])
    if (folder / "work").is_dir():  # outputs of its jobs, which a run must take as done
        stored = {f"work/{path.parent.name}/{path.name}" for path in folder.glob("work/*/*")}
        shutil.copytree(folder / "work", tmp_path / "work")
        plan = plan_study(read_yaml(folder / "study.yaml"), tmp_path, StudyFolder(tmp_path))
        assert stored and stored <= {job.output for job in plan.jobs.values()}
    (kept,) = (path for path in folder.iterdir() if path.name not in ("study.yaml", "work"))
    assert kept.name in ("results.parquet", "summary.csv")
    assert kept.stat().st_size < 2**22
    if kept.suffix == ".csv":
        for row in csv.DictReader(kept.read_text().splitlines()):
            assert folder.name in CLAIMS[row["claim"]].experiments


def test_every_claim_names_experiments_that_exist():
    named = {name for claim in CLAIMS.values() for name in claim.experiments}
    assert named <= recording.study_files(ROOT).keys()


@pytest.fixture
def root(tmp_path):
    (tmp_path / "docs/figures").mkdir(parents=True)
    (tmp_path / "results/published").mkdir(parents=True)
    for name in publish.PAGES:
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def record(root, preset, accuracy, *changes, runs=3, uncertainty=lambda labels: 0 * labels):
    """The preset's own plan, with made-up rounds: `accuracy(function, run, labels)`."""
    given = merge(read_study(preset)[0], {"runs": runs})
    plan = plan_study(given, root, StudyFolder(study := root / "study"))
    parts = []
    for cell in plan.cells:
        job, labels = plan.jobs[cell.job], []
        while not labels or labels[-1] < job.loop.budget:
            labels.append(labels[-1] + job.loop.batch_at(labels[-1]) if labels else job.initial)
        labels = np.array(labels)
        measured = {
            "round": range(len(labels)),
            "n_train": labels,
            "accuracy": accuracy(cell.names["function"], cell.names["run"], labels),
            "pool_uncertainty": uncertainty(labels),
        }
        parts.append(pd.DataFrame(dict.fromkeys(recording.COLUMNS, 0) | cell.names | measured))
    write_table(study / "results.parquet", pd.concat(parts), {"versions": {"torch": "2.0"}})
    settings = merge(plan.description["settings"], dict(changes))
    write_json(
        study / "study.json", plan.description | {"settings": settings, "hardware": ["a CPU"]}
    )
    recording.record(root, preset, study, "c0ffee")


def outcome(root, text):
    found, figure, _ = tables.judged(root, CLAIMS[text])
    return found, figure and figure.mean


def test_with_nothing_kept_nothing_is_claimed(root):
    assert {outcome(root, text) for text in CLAIMS} == {("not run", None)}


def test_labels_to_an_accuracy_and_the_gap_over_even_rounds(root):
    def accuracy(function, run, labels):
        return np.where(labels >= (1000 if function == "margin" else 4000), 0.98, 0.97)

    def uncertainty(labels):  # a gap that is large only in the many small early rounds
        return np.where(labels <= 300, 0.13, 0.025)

    record(root, "mnist-99", accuracy, uncertainty=uncertainty)
    assert outcome(root, "MNIST, `margin`: labels to 98%") == ("reproduced", 1000)  # of 834
    assert outcome(root, "MNIST, `random`: labels to 98%") == ("missed", 5000)  # of 2,931
    assert outcome(root, "MNIST, `margin`: labels to 99%") == ("missed", None)
    # Of the thesis's 499 rounds, 29 have a gap of 0.1, and four lie on the way down to 0.005.
    gap = (29 * 0.1 + 4 * 0.0525 + 466 * 0.005) / 499
    assert outcome(root, "MNIST: calibration gap") == ("reproduced", pytest.approx(gap))


def test_accuracy_is_read_at_the_thesis_labels_and_never_beyond_the_last_round(root):
    copy = [{"name": "cifar10", "base": "/somewhere/cifar"}]
    record(root, "simplenet", lambda function, run, n: 0.3 + n / 10_000, ("datasets", copy))
    found = [outcome(root, f"CIFAR-10, `random`: accuracy at {n:,} labels, %") for n in (468, 4184)]
    assert found == [("missed", pytest.approx(34.68)), ("not run", None)]
    assert b"somewhere" not in (root / "results/published/simplenet/results.parquet").read_bytes()


def test_a_lead_needs_an_interval_above_zero_and_the_page_follows(root):
    def accuracy(function, run, labels):
        height = {"batchbald": 0.93 + run / 1000, "random": 0.88, "bald": 0.84 + run / 30}
        return height.get(function, 0.9) * labels / 200

    record(root, "batchbald", accuracy, ("thesis.patience", 9))  # a recipe that it does not use
    lead = "Repeated MNIST: `{}` leads `{}` at 200 labels, points"
    assert outcome(root, lead.format("batchbald", "random")) == ("reproduced", pytest.approx(5.1))
    assert outcome(root, lead.format("random", "bald")) == ("missed", pytest.approx(2 / 3))
    publish.publish(root)
    page = (root / "results/published/README.md").read_text()
    assert "| +4.2 | +5.1 (+4.9 to +5.3) | 3 | **reproduced** |" in page
    assert "| `power_bald` | 3 | 9.0 (9.0 to 9.0) |" in page
    assert (root / "docs/figures/batchbald.png").stat().st_size
    assert "with torch 2.0, by commit c0ffee." in page
    assert page == publish.page(root)

    shutil.copy(PRESETS["demo"], root / "results/published/batchbald/study.yaml")
    with pytest.raises(InputError, match=r"not from the study\.yaml"):
        publish.page(root)


@pytest.mark.parametrize(
    "change", [("kirsch2019.draws", 64), ("datasets", [{"name": "repeated", "base": "mnist"}])]
)
def test_another_experiment_is_not_recorded_under_a_presets_name(root, change):
    with pytest.raises(InputError, match=f"not the experiment batchbald: {change[0]} is"):
        record(root, "batchbald", lambda function, run, labels: labels / 200, change, runs=1)
    assert not (root / "results/published/batchbald").exists()


def test_other_images_do_not_replace_those_of_a_kept_experiment(root):
    record(root, "batchbald", lambda function, run, labels: labels / 200, runs=1)
    ran = read_json(root / "study/study.json")
    ran["datasets"][0]["fingerprint"] = "another"
    write_json(root / "study/study.json", ran)
    with pytest.raises(InputError, match="images of repeated are not those"):
        recording.record(root, "batchbald", root / "study", "c0ffee")


def test_added_cells_join_the_kept_ones_and_replace_their_namesakes(root):
    record(root, "batchbald", lambda function, run, labels: 0.5 + 0 * labels, runs=2)
    rounds, about = read_table(results := root / "study/results.parquet")
    rounds = rounds.to_pandas().query("function == 'bald'").eval("run = run + 1")
    write_table(results, rounds.assign(accuracy=0.8), about)
    ran = read_json(root / "study/study.json")
    write_json(root / "study/study.json", ran | {"hardware": ["another CPU"]})

    def kept():
        experiment = publish.Experiment(root / "results/published/batchbald")
        ends = {key[-1]: tables.accuracies(runs, 200) for key, runs in experiment.curves.items()}
        return ends.get("random"), ends["bald"], experiment.about["hardware"]

    joined = {0: 50, 1: 50}, {0: 50, 1: 80, 2: 80}, ["a CPU", "another CPU"]
    for _ in range(2):
        recording.record(root, "batchbald", root / "study", "c0ffee", add=True)
        assert kept() == joined

    write_table(results, rounds, {"versions": {"torch": "3.0"}})
    with pytest.raises(InputError, match="has another torch"):
        recording.record(root, "batchbald", root / "study", "c0ffee", add=True)
    assert kept() == joined
    recording.record(root, "batchbald", root / "study", "c0ffee")
    assert kept() == (None, {1: 50, 2: 50}, ["another CPU"])


def test_random_labels_to_match_are_read_off_the_mean_curve():
    sizes = np.arange(100, 600, 100)

    def runs(heights):
        return {n: {"n_train": sizes, "accuracy": h + sizes / 2000} for n, h in enumerate(heights)}

    random = runs([0.5, 0.6, 0.7])
    found = tables.labels_to_match(runs([0.6, 0.725, 0.85]), random, 100)
    assert found == pytest.approx([350, 300, 400])
    assert tables.labels_to_match(runs([0.9] * 3), random, 100)[0] == np.inf


def test_the_confidence_gap_is_the_widest_from_50_labels_on():
    curve = {"n_train": np.array([10, 50, 90]), "accuracy": np.array([0.5, 0.8, 0.9])}
    curve["test_uncertainty"] = np.array([0.1, 0.24, 0.08])
    assert tables.confidence_gap({0: curve}) == pytest.approx(-4)


def test_the_grid_has_every_round_of_each_cell_and_says_what_made_it():
    rounds = publish.Experiment(ROOT / "results/published/mnist-grid").rounds
    sizes = rounds.groupby(["model", "function", "run"], observed=True).n_train.agg(sorted)
    assert sizes.tolist() == [list(range(20, 501, 10))] * 95
    assert rounds.commit.astype(str).str.fullmatch("[0-9a-f]{7}").all()


def test_conclusions_are_paired_by_run_and_judged_in_their_own_span(root):
    def accuracy(function, run, labels):
        late = {"margin": 0.03, "entropy": -0.02, "bald": (run - 1) / 50}.get(function, 0)
        return 0.6 + run / 10 + np.where(labels >= 400, late + (late > 0.025) * run / 1000, 0)

    record(root, "mnist-grid", accuracy)
    publish.publish(root)
    page = (root / "docs/thesis.md").read_text()
    for row in [
        "`margin` comes to beat `random` | 400 to 500 | +3.10 (+2.85 to +3.35) | **confirmed** |",
        "`entropy` comes to beat `random` | 400 to 500 | −2.00 (−2.00 to −2.00) | **contradicted**",
        "(−4.97 to +4.97) | undecided |",
        "At first, `random` beats `entropy` | 20 to 150 | +0.00 (+0.00 to +0.00) | undecided |",
        "`mcdo` and `vgdo` are alike | 20 to 500 | +0.00 (+0.00 to +0.00) | **confirmed** |",
        # Only the third run reaches 80%, at once, so the mean is at least (510 + 510 + 20) / 3.
        "| `mcdo` | `random` | **347 or more; 1 of 3** | *89* |",
        "| `bbb` | `random` | **347 or more; 1 of 3** | *94* | **510 or more; 0 of 3** | *136* | "
        "**510 or more; 0 of 3** | *284* | 510 or more; 0 of 3 | *696* |",
    ]:
        assert row in page


def test_a_model_without_bald_weighs_as_much_as_the_others():
    def runs(height):
        return {n: {"n_train": np.array([400]), "accuracy": np.array([height])} for n in (0, 1)}

    pairs = {(m, f): runs(0.5) for m in conclusions.MODELS for f in ("random", *conclusions.ACTIVE)}
    pairs |= {("classical", function): runs(0.58) for function in conclusions.ACTIVE}
    del pairs["classical", "bald"]
    assert conclusions.CONCLUSIONS["functions"][0].lead(pairs).mean == pytest.approx(2)
