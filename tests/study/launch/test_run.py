import json
import os
import re
import shutil
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from studies import BALEARN, ROOT, SEARCH, assert_same_results, call, command, results, run, tiny

import balearn

SNAKEMAKE = [sys.executable, "-m", "snakemake"]
STUDY = SEARCH | {
    "models": ["classical", "mcdo"],
    "functions": ["random", {"name": "=1+1 <b>$(x)", "base": "bald"}],
    "timing.batches": 2,
}
KEYS = "dataset recipe model function run round "


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "with spaces {and} 'quotes'"
    return out, run(out, STUDY, {"report.figures": True}, cores=2)


def test_a_study_writes_what_the_interface_promises(finished):
    out, done = finished
    assert f"Report: {out / 'report.html'}" in done.stdout
    assert "classical with =1+1 <b>$(x) is left out" in done.stdout
    table = pd.read_parquet(out / "results.parquet")
    promised = KEYS + (
        "n_train n_labels accuracy nll brier ece pool_uncertainty test_uncertainty retrained "
        "seconds_train seconds_evaluate seconds_acquire"
    )
    assert list(table)[:18] == promised.split()
    assert len(table) == 9
    assert table[promised.split()].notna().all(axis=None)
    assert list(results(out, "acquired")) == (KEYS + "index label").split()
    assert len(results(out, "timing")) == 6
    for suffixes, folder in [({".csv", ".md", ".tex"}, "tables"), ({".png", ".pdf"}, "figures")]:
        assert {path.suffix for path in (out / folder).glob("[!.]*")} == suffixes
    assert "&lt;b&gt;" in (out / "report.html").read_text()


def test_stored_files_say_how_they_were_made(finished):
    about = json.loads(pq.read_schema(finished[0] / "results.parquet").metadata[b"balearn"])
    assert about["format"] == 1
    assert about["settings"]["loop"]["batch"] == 10
    assert about["versions"]["balearn"] == balearn.__version__
    assert "torch" in about["versions"]
    stored = {path.suffix for path in (finished[0] / "work").rglob("*.*") if path.is_file()}
    assert stored == {".json", ".parquet", ".safetensors"}


def test_snakemake_alone_on_one_core_gives_identical_results(finished, tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(tiny(STUDY)))
    words = ["--snakefile", str(ROOT / "Snakefile"), "--configfile", "study.yaml", "--cores", "1"]
    call([*SNAKEMAKE, *words], cwd=tmp_path)
    assert_same_results(tmp_path / "results", finished[0])


def test_snakemakes_own_report(finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "out")
    page = tmp_path / "snakemake.html"
    call([*command(out, STUDY, {"report.figures": True}), "--", "--report", str(page)])
    assert "labels_to_accuracy.csv" in page.read_text()


def test_the_full_study_is_planned_without_torch(tmp_path):
    words = [sys.executable, "-X", "importtime", "-m", "snakemake", "--cores", "all", "--dry-run"]
    done = call([*words, "--snakefile", str(ROOT / "Snakefile")], cwd=tmp_path)
    assert re.search(r"^search +48\n", done.stdout, re.M)
    assert re.search(r"^cell +190\n", done.stdout, re.M)
    assert not re.search(r"\| +torch$", done.stderr, re.M)
    asking = re.findall(
        r"rule (\w+):\n(?:    .*\n)*?    resources: .*gpu=1, runtime=.*mem_mb=", done.stdout
    )
    assert set(asking) == {"search", "cell", "timing"}


def test_a_dry_run_estimates_the_cost_and_writes_nothing(tmp_path):
    done = call([*command(tmp_path / "out", STUDY, {"runs": 300}), "--dry-run"])
    assert "To run: 1 searches, 900 cells, 2 timings." in done.stdout
    assert float(re.search(r"([\d.]+) core-hours  in all", done.stdout)[1]) > 0
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "dmeo"], "did you mean 'demo'"),
        (["run", "absent.yaml"], "no study file"),
        (["run", "demo", "--set", "loop.budget=9999"], "at most"),
        (["run", "demo", "--set", "runs"], "KEY=VALUE"),
        (["run", "demo", "--cores", "0"], "from 1 up"),
        (["run", "demo", "--profile", "absent"], "no profile"),
        (["run", "demo", "--", "--config", "runs=1"], "--set"),
        (["run", "demo", "--set", "device=cuda"], "no CUDA device"),
        (["status", "."], "not a study folder"),
    ],
)
def test_bad_input_exits_2_with_the_cause(tmp_path, words, message):
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = call([*BALEARN, *words], expect=2, cwd=tmp_path, env=no_gpu)
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_users_own_function_trunk_and_posterior(tmp_path, gate):
    changes = {"functions": ["methods:gated"], "trunk": "methods:trunk"}
    run(tmp_path / "out", changes, {"models": ["methods:DropConnect"]})
    assert (results(tmp_path / "out").epistemic > 1e-4).all()
    (network,) = json.loads((tmp_path / "out/study.json").read_text())["networks"]
    assert network["convolutions"] == 1


@pytest.mark.parametrize(("gpus", "per_gpu", "expected"), [("5,7", 1, "57"), ("5", 2, "55")])
def test_local_jobs_share_out_the_gpus(tmp_path, gate, start, until, gpus, per_gpu, expected):
    gate.close()
    changes = {"functions": ["methods:gated"], "runs": 3, "resources.jobs_per_gpu": per_gpu}
    out, environment = tmp_path / "out", os.environ | {"CUDA_VISIBLE_DEVICES": gpus}
    start(command(out, changes, {"device": "auto"}, cores=8), env=environment)
    waiting = gate.wait_for(2)
    until(lambda: all(path.read_text() for path in waiting))
    assert "".join(sorted(path.read_text() for path in waiting)) == expected
    assert (out / "logs/snakemake.log").read_text().count("rule cell:") == 2
