"""Whether this checkout gives the same picks and results as another, bit for bit, on this machine.

    python benchmarks/release.py OTHER_CHECKOUT [--keep DIR] [--only CASE]...

Each side runs every case in one process. `--keep` holds the inputs and the other side's output, so
a second call runs only this side. The exit status is 1 if anything differs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from release_cases import CASES, write_inputs

HERE = Path(__file__).resolve().parent
KEYS = ["recipe", "model", "function"]


def run_side(checkout, inputs, out, cases):
    """Each checkout's own tests/studies.py knows how to run its jobs without Snakemake."""
    if left := [case for case in cases if not (out / case / "finished").exists()]:
        with tempfile.TemporaryDirectory() as cache:
            paths = os.pathsep.join(str(checkout / part) for part in ("src", "tests"))
            variables = {"PYTHONPATH": paths, "BALEARN_CACHE": cache, "OMP_NUM_THREADS": "1"}
            # Without -P, transformers would take kernels.py here for the library of that name.
            words = [sys.executable, "-P", HERE / "release_cases.py", inputs, out, *left]
            subprocess.run(words, env=os.environ | variables, check=True)


def parts(table):
    """The rows of each cell or search, or the whole of a table that has neither."""
    keys = [key for key in KEYS if key in table]
    groups = table.groupby(keys, sort=False) if keys else [((), table)]
    return {" ".join(names): rows.reset_index(drop=True) for names, rows in groups}


def differing_columns(theirs, ours):
    """Columns that are new on our side do not count, nor do times."""
    if ours is None:
        return ["missing"]
    columns = [column for column in theirs if not column.startswith("seconds")]
    return [name for name in columns if name not in ours or not theirs[name].equals(ours[name])]


def compare(theirs, ours):
    """The number of rows and warm starts that were compared, and a line for each difference."""
    if failed := [side for side in (theirs, ours) if not (side / "finished").exists()]:
        return 0, 0, [f"failed in {side}" for side in failed]
    rows, warm, differences = 0, 0, []
    for path in sorted(theirs.glob("*.parquet")):
        if path.stem == "timing":
            continue
        table, found = pd.read_parquet(path), parts(pd.read_parquet(ours / path.name))
        rows += len(table)
        warm += int((~table.retrained).sum()) if "retrained" in table else 0
        for name, part in parts(table).items():
            if columns := differing_columns(part, found.get(name)):
                differences.append(f"{path.stem} {name}: {', '.join(columns)}")
    return rows, warm, differences


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, metavar="OTHER_CHECKOUT")
    parser.add_argument("--keep", type=Path, metavar="DIR")
    parser.add_argument("--only", action="append", choices=list(CASES), metavar="CASE")
    options = parser.parse_args()
    if not (options.other / "src/balearn").is_dir():
        parser.error(f"{options.other} is not a checkout of balearn")
    cases = options.only or list(CASES)
    with tempfile.TemporaryDirectory() as scratch:
        kept, ours = (options.keep or Path(scratch)).resolve(), Path(scratch) / "ours"
        if not (inputs := kept / "inputs").exists():
            write_inputs(inputs)
        run_side(options.other.resolve(), inputs, kept / "theirs", cases)
        run_side(HERE.parent, inputs, ours, cases)
        found = {case: compare(kept / "theirs" / case, ours / case) for case in cases}
    print("| Case | Rows compared | Warm starts | Result |\n|---|--:|--:|---|")
    for case, (rows, warm, differences) in found.items():
        print(f"| {case} | {rows} | {warm} | {'DIFFERS' if differences else 'identical'} |")
    lines = [f"{case}: {line}" for case, (*_, differences) in found.items() for line in differences]
    print("", *lines, sep="\n")
    return int(bool(lines))


if __name__ == "__main__":
    sys.exit(main())
