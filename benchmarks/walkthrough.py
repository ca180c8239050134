"""The walk-through of docs/labelling.md, through the real command, beside as many random labels.

    python benchmarks/walkthrough.py CLASS_FOLDERS [--seeds N] [--scaling]

CLASS_FOLDERS holds <class>/*.jpg. Its images are flattened into one folder, under names that say
nothing of their class. `--scaling` instead times `suggest` on 5,000 and on 50,000 of them.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

IMAGES, ROUNDS, BATCH = 5000, 5, 20


def flatten(source, folder, count):
    """Returns each new name's true label."""
    files = sorted(source.glob("*/*.jpg"))
    random.Random(0).shuffle(files)
    folder.mkdir()
    names = {f"{number:05}.jpg": file for number, file in enumerate(files[:count])}
    for name, file in names.items():
        shutil.copy(file, folder / name)
    return pd.Series({name: file.parent.name for name, file in names.items()})


def balearn(work, *words, **environment):
    """Returns the seconds that the command took."""
    print("\n$ balearn", *words, flush=True)
    command, start = [sys.executable, "-m", "balearn", *words], time.perf_counter()
    subprocess.run(command, check=True, cwd=work, env=os.environ | environment)
    return time.perf_counter() - start


def write_labels(file, labels):
    labels.rename_axis("path").rename("label").to_csv(file)


def accuracy(work, truth, files, seed):
    """On the images that were not labelled."""
    labels = [word for file in files for word in ("--labels", file)]
    balearn(work, "predict", "photos", *labels, "--set", f"seed={seed}")
    guesses = pd.read_csv(work / "predictions.csv", index_col="path").label
    unlabelled = truth.drop(pd.concat(pd.read_csv(work / file).path for file in files))
    return (guesses[unlabelled.index] == unlabelled).mean()


def compare(work, source, seeds):
    truth, rows = flatten(source, work / "photos", IMAGES), []
    for seed in range(seeds):
        files, seconds = [], []
        for number in range(1, ROUNDS + 1):
            words = [word for file in files for word in ("--labels", file)]
            files.append(out := f"seed{seed}-batch{number}.csv")
            words += ["-n", str(BATCH), "--out", out, "--set", f"seed={seed}"]
            seconds.append(balearn(work, "suggest", "photos", *words))
            batch = pd.read_csv(work / out)
            batch.assign(label=batch.path.map(truth)).to_csv(work / out, index=False)
        write_labels(work / "random.csv", truth.sample(ROUNDS * BATCH, random_state=seed))
        rows.append(
            {
                "suggested": accuracy(work, truth, files, seed),
                "random": accuracy(work, truth, ["random.csv"], seed),
                "slowest warm suggest, s": max(seconds[1:]),
            }
        )
    return pd.DataFrame(rows).rename_axis("seed")


def scale(work, source):
    rows = {}
    for count in (IMAGES, 10 * IMAGES):
        truth = flatten(source, work / str(count), count)
        write_labels(work / "labels.csv", truth[:BATCH])
        words = ["suggest", str(count), "--labels", "labels.csv", "--set", "trunk=small"]
        rows[count] = {
            f"{cache} cache, s": balearn(work, *words, BALEARN_CACHE=str(work / f"cache{count}"))
            for cache in ("cold", "warm")
        }
    return pd.DataFrame(rows).T.rename_axis("images")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, metavar="CLASS_FOLDERS")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        given = Path(scratch), options.source
        found = scale(*given) if options.scaling else compare(*given, options.seeds)
    print("", found.round(3), sep="\n")
