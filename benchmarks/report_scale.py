"""Time the report on a simulated full study, and on one with 10 times as many rounds.

    python benchmarks/report_scale.py

Exits 1 if the full study takes a minute or more, or the larger one over 10 times as long.
"""

import subprocess
import sys
import time
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from report.simulator import full_study

ROUNDS = 499
# Each takes the study's folder, and runs in a process of its own, as in the workflow.
STAGES = [
    "balearn.report.tables:write_tables",
    "balearn.report.figures:write_figures",
    "balearn.report.page:write_page",
]


def run_stage(stage, folder):
    """Wall and CPU seconds, imports included."""
    code = (
        f"import pathlib, pkgutil, sys; pkgutil.resolve_name({stage!r})(pathlib.Path(sys.argv[1]))"
    )
    before, start = getrusage(RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, "-c", code, folder], check=True)
    wall, after = time.perf_counter() - start, getrusage(RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(rounds):
    simulation = full_study(rounds)
    print(f"{len(simulation.cells()) * rounds:,} rounds")
    total = 0
    with TemporaryDirectory() as scratch:
        folder = simulation.write(Path(scratch))
        for stage in STAGES:
            wall, cpu = run_stage(stage, folder)
            total += wall
            print(f"  {stage.partition(':')[2]:<16}{wall:6.1f} s, CPU {cpu:5.1f} s")
        size = (folder / "report.html").stat().st_size
        print(f"  {'all':<16}{total:6.1f} s; report.html is {size / 1e6:.1f} MB")
    return total


if __name__ == "__main__":
    full, larger = measure(ROUNDS), measure(10 * ROUNDS)
    print(f"10 times the rounds took {larger / full:.1f} times as long")
    sys.exit(full >= 60 or larger > 10 * full)
