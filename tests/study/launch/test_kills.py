"""Kill the real command, run it again, and compare. BALEARN_KILLS sets how many times."""

import os
import random
import signal
import time

import psutil
import pytest
from studies import (
    BALEARN,
    SEARCH,
    assert_same_results,
    call,
    command,
    jobs_that_ran,
    run,
    run_here,
    status,
    steps_in,
)

STUDY = {
    "models": ["vgdo"],
    "search": SEARCH["search"] | {"trials": 5},
    "loop": {"batch": 1, "budget": 32},
    "thesis": {"warm_epochs": 10, "max_epochs": 10, "tolerance": 0.1},
}
STEPS = 5 + 13


def kill_snakemake(process):
    for child in psutil.Process(process.pid).children():
        child.kill()


KILLS = {
    "group": lambda process: os.killpg(process.pid, signal.SIGKILL),
    "snakemake": kill_snakemake,
    "ctrl-c": lambda process: os.killpg(process.pid, signal.SIGINT),
    "balearn": lambda process: process.kill(),
    "sigterm": lambda process: process.terminate(),
}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run(out := tmp_path_factory.mktemp("unbroken") / "out", STUDY)
    return out


def steps_logged(out):
    try:
        return sum(len(steps_in(log)) for log in out.glob("logs/digits-*.log"))
    except FileNotFoundError:
        return 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("BALEARN_KILLS", len(KILLS)))))
def test_a_killed_run_ends_as_an_unbroken_one(tmp_path, unbroken, start, until, seed):
    chance, out = random.Random(seed), tmp_path / "out"
    # Counted in steps, since most of a tiny study's time is start-up. The ends of the range reach
    # into start-up and into the report.
    point = chance.randint(-2, STEPS + 2)
    process = start(command(out, STUDY))
    until(lambda: (out / "logs/snakemake.log").exists())
    until(lambda: steps_logged(out) >= min(point, STEPS))
    time.sleep(chance.uniform(0, 0.05 if 0 < point < STEPS else 1.5))
    committed = steps_logged(out)
    list(KILLS.values())[seed % len(KILLS)](process)
    assert process.wait(60) != 0
    run(out, STUDY)
    assert sum(map(len, jobs_that_ran(out).values())) <= STEPS - committed
    assert_same_results(out, unbroken)
    assert (out / "report.html").exists()


def test_one_run_at_a_time_and_one_writer_even_beside_an_orphan(tmp_path, gate, start, until):
    out, study = tmp_path / "out", {"functions": [{"name": "margin", "base": "methods:gated"}]}
    gate.close()
    first = start(command(out, study))
    gate.wait_for(1)
    assert f"process {first.pid} on" in run(out, study, expect=2).stderr
    now = status(out)
    assert (now["live"], now["counts"]["running"], now["cells"][0]["steps_done"]) == (True, 1, 1)
    assert now["seconds_left"] > 0
    assert "margin run 0: round 1/3" in call([*BALEARN, "status", str(out)]).stdout

    kill_snakemake(first)
    first.wait(60)
    second = start(command(out, study))
    log = out / now["cells"][0]["log"]
    until(lambda: any("waiting for an earlier" in p.read_text() for p in log.parent.glob(log.name)))
    gate.open()
    assert second.wait(300) == 0
    assert "this run waits for it" in second.stdout.read()
    assert list(jobs_that_ran(out).values()) == [[]]  # the orphan did it all
    run_here(tmp_path / "whole")
    assert_same_results(out, tmp_path / "whole")


def test_sigterm_stops_the_jobs_too(tmp_path, gate, start):
    gate.close()
    process = start(command(tmp_path / "out", {"functions": ["methods:gated"]}))
    gate.wait_for(1)
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert status(tmp_path / "out")["counts"] == {
        "done": 0,
        "running": 0,
        "failed": 0,
        "waiting": 1,
    }
