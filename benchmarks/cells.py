"""What the pipeline adds to a cell's own computing, and what its checkpoints write."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
import yaml
from bench import table

from balearn.study.folder import StudyFolder
from balearn.study.jobs.runner import run_job
from balearn.study.launch.pipeline import plan_study

SHORT_CELLS = {
    "datasets": ["digits"],
    "models": ["mcdo"],
    "functions": ["random", "margin"],
    "device": "cpu",
    "data": {"pool_size": 600, "test_size": 50, "validation": 10},
    "loop": {"budget": 30, "samples": 2},
    "search": {"trials": 0},
    "timing": {"batches": 0},
    "thesis": {"min_epochs": 1, "max_epochs": 1},
}


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(cells):
    """The whole command, report included, on two cores."""
    with TemporaryDirectory() as scratch:
        study, out = Path(scratch, "study.yaml"), Path(scratch, "out")
        study.write_text(yaml.safe_dump(SHORT_CELLS | {"runs": cells // 2}))
        cpu, start = _children_cpu(), time.perf_counter()
        command = [sys.executable, "-m", "balearn", "run", study, "--out", out, "--cores", "2"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        cpu, wall = _children_cpu() - cpu, time.perf_counter() - start
        computing = pd.read_parquet(out / "results.parquet").filter(like="seconds").sum().sum()
    return cells, wall, cpu, cpu / cells, computing / cells


def run(sizes=(500, 5000)):
    """A cell's own computing is timed by the wall clock, so run this on an idle machine."""
    rows = [
        [f"{n:,}", f"{wall:.0f}", f"{cpu:.0f}", f"{each:.3f}", f"{own:.3f}"]
        for n, wall, cpu, each, own in map(measure, sizes)
    ]
    header = ["Cells", "Seconds", "Core-seconds", "Core-seconds a cell", "Of which its rounds"]
    table("Short cells on two cores", header, rows)


def _bytes_beside_weights(rounds):
    with TemporaryDirectory() as scratch:
        folder = StudyFolder(Path(scratch))
        loop = {"batch": 1, "budget": 19 + rounds, "samples": 2}
        study = SHORT_CELLS | {"functions": ["random"], "runs": 1, "loop": loop}
        folder.adopt(plan := plan_study(study, folder.root, folder))
        data, cell = plan.jobs.values()
        run_job(folder.root, data.id)
        before = psutil.Process().io_counters().write_chars
        run_job(folder.root, cell.id)
        written = psutil.Process().io_counters().write_chars - before
        last = max(folder.checkpoints(cell).glob("*.safetensors")).read_bytes()
    return written - rounds * (len(last) - 8 - int.from_bytes(last[:8], "little"))


def run_checkpoints():
    few, many = map(_bytes_beside_weights, (50, 500))
    row = [f"{few:,}", f"{many:,}", f"{many / few:.1f}×"]
    table("Bytes that a cell writes, weights aside", ["50 rounds", "500 rounds", "Ratio"], [row])
