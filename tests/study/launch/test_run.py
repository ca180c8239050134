import json
import os
import re
import shutil
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from studies import (
    ROOT,
    SEARCH,
    SNAKEMAKE,
    assert_same_results,
    call,
    command,
    results,
    run,
    run_here,
    tiny,
    with_data,
)

import balearn
from balearn.cli.estimate import print_estimate
from balearn.cli.main import main
from balearn.study.devices import claim_gpu
from balearn.study.folder import StudyFolder
from balearn.study.plan.grid import plan_study

STUDY = SEARCH | {
    "models": ["classical", "mcdo"],
    "functions": ["random", {"name": "=1+1 <b>$(x)", "base": "bald"}],
    "timing.batches": 2,
}
KEYS = "dataset recipe model function run round "


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "with spaces {and} 'quotes'"
    return out, run(out, STUDY, {"report.figures": True})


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
    assert stored == {".json", ".jsonl", ".parquet", ".safetensors"}


def test_packed_jobs_have_their_own_logs_and_their_usual_results(finished, tmp_path):
    out = finished[0]
    assert len(list(out.glob("logs/*-pack-*.log"))) == 2  # the cells, and the timings
    (log,) = out.glob("logs/digits-thesis-mcdo-_1_1__b___x_-0-*.log")
    assert log.read_text().count("round") == 3
    run_here(tmp_path / "out", STUDY)
    assert_same_results(out, tmp_path / "out")


def test_snakemake_alone_with_own_methods_beside_a_study_file_elsewhere(tmp_path, gate):
    own = {"functions": ["methods:gated"], "trunk": "methods:trunk"}
    study = tiny(own, {"models": ["methods:DropConnect"]})
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    (here := tmp_path / "here").mkdir()
    words = ["20260105/results.parquet", "--cores", "1", "--snakefile", str(ROOT / "Snakefile")]
    call(
        [*SNAKEMAKE, *words, "--configfile", "../study.yaml", "--config", "out=20260105"], cwd=here
    )
    assert (results(here / "20260105").epistemic > 1e-4).all()
    (network,) = json.loads((here / "20260105/study.json").read_text())["networks"]
    assert network["convolutions"] == 1


def test_snakemakes_own_report(finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "out")
    page = tmp_path / "snakemake.html"
    call([*command(out, STUDY, {"report.figures": True}), "--", "--report", str(page)])
    assert "labels_to_accuracy.csv" in page.read_text()


def test_the_full_study_is_planned_without_torch(tmp_path):
    words = [sys.executable, "-X", "importtime", "-m", "snakemake", "--cores", "all", "--dry-run"]
    words += ["--default-resources", "slurm_account=lab"]
    done = call([*words, "--snakefile", str(ROOT / "Snakefile")], cwd=tmp_path)
    assert re.search(r"^search +48\n", done.stdout, re.M)
    assert re.search(r"^cell +190\n", done.stdout, re.M)
    assert "dataset=mnist, recipe=thesis, model=mcdo, function=bald, run=4, key=" in done.stdout
    assert not re.search(r"\| +torch$", done.stderr, re.M)
    rules = re.findall(r"rule (\w+):\n(?:    .*\n)*?    resources: (.*)", done.stdout)
    assert {rule for rule, asks in rules if "gpu=1" in asks} == {"search", "cell", "timing"}
    assert all(
        "slurm_account=lab" in asks and "runtime=" in asks for _, asks in rules if "gpu=1" in asks
    )
    assert not (tmp_path / "results/work").exists()


def test_a_dry_run_estimates_the_cost_and_writes_nothing(tmp_path):
    done = call([*command(tmp_path / "out", STUDY, {"runs": 300}), "--dry-run"])
    assert "To run: 1 searches, 900 cells, 2 timings." in done.stdout
    assert float(re.search(r"([\d.]+) core-hours  in all", done.stdout)[1]) > 0
    assert not (tmp_path / "out").exists()


def test_a_long_study_gets_a_plan_for_gpus(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    study = {"datasets": ["mnist"], "models": ["mcdo"], "search.trials": 0, "timing.batches": 0}
    plan = plan_study(study, tmp_path, folder := StudyFolder(tmp_path))
    monkeypatch.setattr("balearn.backends.device.tune_process", lambda threads: None)
    print_estimate(folder, plan, plan.jobs, 2)
    # An epoch of n labels and 100 more to validate, at 4.05 and 12.2 ms a batch of 32.
    training = sum(30 * (n * 4.05 + 100 * 12.2) for n in range(20, 5001, 10))
    predicting = 499 * 12.2 * (12_000 + 60_000 * 4 / 5)
    hours = 25 * (training + predicting) / 32 / 3_600_000
    printed = capsys.readouterr().out
    assert f"on a V100, that is {hours:.0f} GPU-hours" in printed and "on 4 GPUs" in printed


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
        (["run", "demo", "--only", "function=blad"], "did you mean 'bald'"),
        (["run", "demo", "--redo", "functions=bald"], "did you mean 'function'"),
        (["run", "demo", "--redo", "bald"], "KEY=VALUE"),
        (["run", "demo", "--only", "model=classical", "--only", "function=bald"], "no cell"),
        (["run", "demo", "--only", "run=0", "--redo", "run=1"], "both"),
        (["run", "demo", "--set", "a." * 2000 + "b=1"], "too many dots"),
        (["status", "."], "not a study folder"),
    ],
)
def test_bad_input_exits_2_with_the_cause(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(words))
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_with_a_gpu_that_torch_cannot_use_a_study_says_so_and_takes_every_core(
    tmp_path, gate, start
):
    gate.close()
    changes = {"functions": ["methods:gated"], "runs": 2, "device": "auto"}
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "99"}
    process = start(command(with_data(tmp_path / "out"), changes, cores=2), env=environment)
    assert process.stdout.readline().startswith("warning: training on the CPU's cores, since torch")
    gate.wait_for(2)


def test_local_jobs_share_out_the_gpus(tmp_path, gate, start, until, fake_gpus):
    gate.close()
    changes = {"functions": ["methods:gated"], "runs": 3, "resources.cells_per_job": 1}
    out, environment = with_data(tmp_path / "out"), os.environ | {"CUDA_VISIBLE_DEVICES": "5,7"}
    words = command(out, changes, {"device": "auto"}, cores=8)
    start([*words, "--", "--jobs", "8"], env=environment)  # which does not make it a cluster
    waiting = gate.wait_for(2)
    until(lambda: all(path.read_text() for path in waiting))
    assert sorted(path.read_text() for path in waiting) == ["5", "7"]
    assert (out / "logs/snakemake.log").read_text().count("rule cell:") == 2


def test_every_gpu_gets_one_job_before_any_gets_a_second(tmp_path, monkeypatch):
    given, held = [], []
    for _ in range(4):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
        held.append(claim_gpu.__wrapped__(tmp_path, jobs_per_gpu=2))
        given.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert given == ["5", "7", "5", "7"]


def test_jobs_that_share_a_gpu_are_all_given_a_place(tmp_path, fake_gpus):
    changes = {"device": "auto", "resources.jobs_per_gpu": 3, "runs": 12}
    one_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": "5"}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(tiny(changes)))
    words = ["--snakefile", str(ROOT / "Snakefile"), "--configfile", "study.yaml", "-n", "-c", "8"]
    assert re.search(
        r"^pack +3$", call([*SNAKEMAKE, *words], cwd=tmp_path, env=one_gpu).stdout, re.M
    )
