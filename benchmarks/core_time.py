"""The core time and accuracy of one cell, in another checkout and in this one, at the same time.

    python benchmarks/core_time.py OTHER_CHECKOUT STUDY.yaml OUT.csv MODEL FUNCTION RUN

Each side is the real command on one core, with its start-up and report. Neither searches: both
start from the searches of the recorded grid. The cell adds two rows to OUT.csv. With a dataset of
your own, plan a study on it first, so that the one-off check for near copies is in the cache.
"""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
SEARCHES = ROOT / "results/published/mnist-grid/work/searches"


def measure(study, cell, checkout):
    with TemporaryDirectory() as scratch:
        shutil.copytree(SEARCHES, (out := Path(scratch, "out")) / "work/searches")
        words = [sys.executable, "-P", "-m", "balearn", "run", study, "--out", out, "--cores", "1"]
        words += [word for pair in cell.items() for word in ("--only", "{}={}".format(*pair))]
        words += ["--set", "report.figures=false"]
        variables = {"PYTHONPATH": str(checkout / "src")}
        process = subprocess.Popen(words, env=os.environ | variables)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"the study failed in {checkout}")
        rounds = pd.read_parquet(out / "results.parquet")
    return {
        "dataset": rounds.dataset[0],
        **cell,
        "core_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        **rounds.filter(like="seconds_").sum().round(1),
        "epochs": rounds.epochs.sum(),
        "mean_accuracy": round(rounds.accuracy.mean(), 6),
        "last_accuracy": round(rounds.accuracy.iloc[-1], 6),
    }


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("other", "study", "out"):
        parser.add_argument(name, type=Path)
    for name in (keys := ("model", "function", "run")):
        parser.add_argument(name)
    options = parser.parse_args()
    cell = {key: getattr(options, key) for key in keys}
    with ThreadPoolExecutor(2) as both:
        found = both.map(partial(measure, options.study, cell), [options.other.resolve(), ROOT])
    rows = pd.DataFrame(found, pd.Index(["other", "this"], name="checkout"))
    rows.to_csv(options.out, mode="a", header=not options.out.exists())
    print(
        rows.T.to_string(),
        f"Ratio: {rows.core_seconds.this / rows.core_seconds.other:.2f}",
        sep="\n",
    )


if __name__ == "__main__":
    main()
