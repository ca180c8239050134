"""Study folders that released versions wrote. Never write one again: add one for a new format.

A step that was kept has the very seconds that the release measured, which no second training would
give. So these tests need not know where today's code stores anything.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from safetensors import safe_open
from studies import BALEARN, call, results, run_here

from balearn.cli.main import main
from balearn.settings.reading import merge

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{number}") for number in (1, 2))
# Each folder's cells: how many had finished, and how many were killed between two rounds.
CELLS = {
    "thesis": (2, 0),  # mcdo on a built-in dataset, with a search
    "posteriors": (0, 2),  # vgdo and bbb on an .npz, each with a search
    "frugal": (0, 1),  # from scratch, on class folders
    "pretrained": (2, 1),  # frugal on a local ViT and a table of labels
    "plugin": (1, 2),  # an own function, trunk and posterior, and an ensemble
}


def settings_of(name):
    defaults = json.loads((FORMAT_1 / "interface.json").read_text())["settings"]
    return merge(merge({}, defaults), yaml.safe_load((FORMAT_1 / name / "study.yaml").read_text()))


def released_steps(name, kind):
    """The names and the finished steps of each of the folder's `cells` or `searches`."""
    folder = FORMAT_1 / name
    plan = json.loads((folder / "work/plan.json").read_text())
    for entry in plan[kind]:
        line = entry["job"].rpartition("-")[0]
        with safe_open(max((folder / "work/checkpoints" / line).iterdir()), "numpy") as file:
            yield entry["names"], json.loads(file.metadata()["balearn"])["history"]


def rows_of(table, names):
    return table[(table[list(names)] == pd.Series(names)).all(axis=1)]


def assert_begins_with(table, steps):
    stored = pd.DataFrame(steps).dropna(axis=1)
    columns = [column for column in stored if column in table]
    assert any(column.startswith("seconds") for column in columns)
    assert table[columns].head(len(steps)).to_dict("list") == stored[columns].to_dict("list")


def assert_went_on(name, out, budget):
    rounds, acquired, trials = (
        pd.read_parquet(out / f"{table}.parquet") for table in ("results", "acquired", "trials")
    )
    for names, steps in released_steps(name, "cells"):
        cell = rows_of(rounds, names)
        assert_begins_with(cell, steps)
        assert list(cell["round"]) == list(range(len(cell)))
        assert cell.n_train.iloc[-1] == budget
        # The batch that the last stored round chose is the next one that is trained on.
        picks = [*steps[0]["added_index"], *(index for step in steps for index in step["chosen"])]
        assert list(rows_of(acquired, names)["index"])[: len(picks)] == picks[:budget]
    for names, steps in released_steps(name, "searches"):
        assert_begins_with(rows_of(trials, names), steps)


def copy_of(name, tmp_path):
    if name == "pretrained":
        pytest.importorskip("transformers")
    return shutil.copytree(FORMAT_1 / name, tmp_path / "out")


def test_every_released_folder_is_tested():
    assert {path.name for path in FORMAT_1.iterdir() if path.is_dir()} == set(CELLS)


@pytest.mark.parametrize("name", CELLS)
def test_it_opens(name, tmp_path, capsys):
    out, (finished, killed) = copy_of(name, tmp_path), CELLS[name]
    assert main(["status", str(out), "--json"]) == 0
    status = json.loads(capsys.readouterr().out)
    assert (status["counts"]["done"], status["counts"]["running"]) == (finished, 0)
    assert sum(0 < cell["steps_done"] < cell["steps"] for cell in status["cells"]) == killed
    assert {"live", "seconds_left", "versions", "searches", "other_jobs"} <= set(status)
    assert {"state", "cause", "log", "notices"} <= set(status["cells"][0])

    (out / "report.html").unlink(missing_ok=True)
    assert main(["report", str(out)]) == 0
    assert "</html>" in (out / "report.html").read_text()
    assert results(out)["round"].eq(0).sum() == finished


# In this process a plug-in would stay imported, under a name that other tests use.
@pytest.mark.parametrize("name", [name for name in CELLS if name != "plugin"])
def test_it_goes_on_to_its_budget_and_past_it(name, tmp_path):
    out, settings = copy_of(name, tmp_path), settings_of(name)
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)  # relative paths start beside `out`
    loop = settings["loop"]
    for budget in (loop["budget"], loop["budget"] + loop["batch"]):
        run_here(out, settings, {"loop.budget": budget})
        assert_went_on(name, out, budget)


def test_the_command_goes_on_with_a_plugin(tmp_path):
    out = copy_of("plugin", tmp_path)
    call([*BALEARN, "run", str(out / "study.yaml"), "--out", str(out)])
    assert_went_on("plugin", out, settings_of("plugin")["loop"]["budget"])


def test_the_command_keeps_a_finished_study_that_has_lost_its_checkpoints(tmp_path):
    out = copy_of("thesis", tmp_path)
    shutil.rmtree(out / "work/checkpoints")
    call([*BALEARN, "run", str(out / "study.yaml"), "--out", str(out)])
    for table in ("results", "acquired", "trials", "reliability"):
        stored = pd.read_parquet(FORMAT_1 / f"thesis/{table}.parquet")
        found = pd.read_parquet(out / f"{table}.parquet")[list(stored)]
        pd.testing.assert_frame_equal(found, stored, check_exact=True)


def test_a_folder_of_format_2_keeps_its_split_and_goes_on(tmp_path):
    out = shutil.copytree(FORMAT_2, tmp_path / "out")
    shutil.copytree(FORMAT_1 / "frugal/shapes", tmp_path / "shapes")
    study = shutil.copy(out / "study.yaml", tmp_path)
    call([*BALEARN, "run", study, "--out", str(out), "--set", "loop.budget=10"])
    for table in ("results", "acquired"):
        stored = pd.read_parquet(FORMAT_2 / f"{table}.parquet")
        found = pd.read_parquet(out / f"{table}.parquet")
        pd.testing.assert_frame_equal(found[list(stored)][: len(stored)], stored, check_exact=True)
    assert results(out).n_train.tolist() == [6, 8, 10] and not (out / "earlier-results").exists()


def test_results_on_data_that_now_reads_differently_are_kept_aside(tmp_path):
    out = shutil.copytree(FORMAT_2, tmp_path / "out")
    shutil.copytree(FORMAT_1 / "frugal/shapes", tmp_path / "shapes")
    (tmp_path / "shapes/plain/23.png").unlink()
    call([*BALEARN, "run", shutil.copy(out / "study.yaml", tmp_path), "--out", str(out)])
    kept = out / "earlier-results/results.parquet"
    assert kept.read_bytes() == (FORMAT_2 / "results.parquet").read_bytes()
