import json
import re
import resource
from pathlib import Path

from studies import assert_same_results, jobs_that_ran, results, run, run_here, status


def test_failed_cells_stop_no_other_and_are_named(tmp_path, gate):
    out, bad = tmp_path / "out", ["greedy", "killed", "terminated"]
    changes = {
        "models": ["mcdo", {"name": "wild", "base": "mcdo", "learning_rate": 1e30}],
        "functions": ["margin", *({"name": f"methods:{n}", "models": ["mcdo"]} for n in bad)],
    }
    done = run(out, changes, cores=2, expect=1)
    named = re.findall(r"failed: digits thesis (.*) run 0\n  cause: (.*)\n  log: (.*)", done.stderr)
    causes = {title: cause for title, cause, _ in named}
    assert len(causes) == 4
    assert "not finite" in causes["wild margin"]
    assert causes["mcdo methods:greedy"].startswith("out of memory")
    assert causes["mcdo methods:killed"].startswith("killed")
    assert causes["mcdo methods:terminated"].startswith("stopped from outside")
    assert all(Path(log).exists() for *_, log in named)
    assert status(out)["counts"] == {"done": 1, "running": 0, "failed": 4, "waiting": 0}

    assert set(results(out).model + " " + results(out).function) == {"mcdo margin"}
    cells = json.loads((out / "study.json").read_text())["cells"]
    assert [cell["finished"] for cell in cells] == [True, *[False] * 4]
    assert "not finite" in (out / "report.html").read_text()

    run(out)
    assert jobs_that_ran(out) == {}
    assert "not finite" not in (out / "report.html").read_text()


def test_writes_that_fail_lose_nothing(tmp_path):
    def no_room_for_a_checkpoint():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    run_here(out := tmp_path / "out")
    done = run(out, {"loop.budget": 60}, expect=1, preexec_fn=no_room_for_a_checkpoint)
    assert "File too large" in done.stderr
    run(out, {"loop.budget": 60})
    assert list(jobs_that_ran(out).values()) == [[3, 4]]
    run_here(tmp_path / "whole", {"loop.budget": 60})
    assert_same_results(out, tmp_path / "whole")
