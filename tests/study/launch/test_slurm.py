import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from studies import SEARCH, assert_same_results, call, command, jobs_that_ran, run_here

SCRIPTS = Path(__file__).with_name("slurm")
QUICK_POLLING = [
    "--slurm-init-seconds-before-status-checks",
    "2",
    "--seconds-between-status-checks",
    "2",
]

pytestmark = pytest.mark.slurm


@pytest.fixture
def cluster(accounting):
    needed = ["slurmctld", "slurmd", "munged", "ip", *(["slurmdbd", "mariadbd"] * accounting)]
    if os.geteuid() != 0 or not all(map(shutil.which, needed)):
        assert not os.environ.get("BALEARN_REQUIRE_SLURM")
        pytest.skip(f"the Slurm test needs root, and these installed: {', '.join(needed)}")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        environment = os.environ | {"ACCOUNTING": str(int(accounting))}
        call(["bash", str(SCRIPTS / "start.sh"), folder], env=environment)
        yield f"{folder}/run"
        subprocess.run(["bash", str(SCRIPTS / "stop.sh"), folder], check=False)


@pytest.mark.parametrize(("accounting", "ending"), [(False, "CANCELLED"), (True, "TIMEOUT")])
def test_a_job_that_is_ended_mid_cell_is_resubmitted_and_goes_on(
    tmp_path, cluster, gate, start, until, accounting, ending
):
    def queue(*words):
        return call([cluster, "squeue", "--noheader", *words]).stdout.split()

    out, account = tmp_path / "with spaces", "lab" if accounting else None
    study = {
        "functions": [{"name": "margin", "base": "methods:gated"}],
        "device": "auto",
        "resources": {"partition": "gpu", "account": account},
    }
    gate.close()
    words = command(out, SEARCH, study)[:-2]
    process = start([cluster, *words, "--profile", "slurm", "--", *QUICK_POLLING])
    until(lambda: process.poll() is not None or list(tmp_path.glob("waiting-*")))
    assert process.poll() is None, process.stdout.read()
    (job,) = queue("--states=running", "--format=%i")
    if ending == "CANCELLED":
        call([cluster, "scancel", job])
    else:
        call([cluster, "scontrol", "update", f"JobId={job}", "TimeLimit=0:01", "EndTime=now+2"])
    until(lambda: queue("--states=all", f"--jobs={job}", "--format=%T") == [ending])
    gate.open()
    assert process.wait(600) == 0, process.stdout.read()

    # The search, the cell, and the cell again. Nothing else went to the cluster.
    assert sorted(queue("--states=all", "--format=%T")) == sorted(
        [ending, "COMPLETED", "COMPLETED"]
    )
    assert set(queue("--states=all", "--format=%P")) == {"gpu"}
    assert set(queue("--states=all", "--Format=tres-per-job")) == {"gres:gpu:1"}
    if accounting:
        assert set(queue("--states=all", "--format=%a")) == {"lab"}
    assert jobs_that_ran(out)["digits thesis mcdo margin run 0"] == [1, 2]
    run_here(tmp_path / "local", SEARCH)
    assert_same_results(out, tmp_path / "local")
