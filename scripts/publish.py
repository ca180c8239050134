"""Keep an experiment's results in results/published/, and write the results page from all of them.

    python scripts/publish.py NAME STUDY_FOLDER COMMIT          records the finished cells
    python scripts/publish.py NAME STUDY_FOLDER COMMIT --add    and keeps the other recorded cells
    python scripts/publish.py                                   only writes the pages and figures

NAME is a preset, or a study file in benchmarks/studies/. COMMIT is that of the code that ran.
"""

import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import grid
import numpy as np
import pandas as pd
import tables
from experiment import Experiment
from matplotlib import rc_context
from matplotlib.figure import Figure
from recording import record

from balearn.base.errors import InputError
from balearn.report.curves import mean_curve
from balearn.report.figures.drawing import distinct, rc_params
from balearn.report.statistics import FRACTION

ROOT = Path(__file__).parents[1]
PAGES = ("results/published/README.md", "docs/results.md", "docs/thesis.md")
GRID = "mnist-grid"
BLOCK = re.compile(r"(<!-- published: (\S+) ?(\w*) -->\n).*?(<!-- end -->)", re.S)


def _block(root: Path, name: str, view: str) -> str:
    if name == "claims":
        return tables.claims_table(root)
    if not (experiment := Experiment(root / "results/published" / name)).curves:
        return "It has not been run.\n"
    table = getattr(grid if name == GRID else tables, f"{view}_table")(experiment)
    if name == GRID and view != "sources":  # its page says this once
        return table
    hardware, torch = "; ".join(experiment.about["hardware"]), experiment.about["versions"]["torch"]
    commits = sorted(set(experiment.rounds.get("commit", pd.Series()).dropna()))
    made_by = f", by commit {' and '.join(commits)}" if commits and name != GRID else ""
    return f"{table}\nMeasured on {hardware}, with torch {torch}{made_by}.\n"


def page(root: Path, name: str = PAGES[0]) -> str:
    """With what stands between its markers written afresh."""
    text = (root / name).read_text()
    return BLOCK.sub(lambda m: f"{m[1]}\n{_block(root, m[2], m[3])}\n{m[4]}", text)


def drawn(root: Path) -> Iterator[tuple[Path, Experiment, Callable[[], Figure]]]:
    """The figures that the pages show."""
    blocks = BLOCK.findall((root / PAGES[0]).read_text())
    for name in [GRID, *(name for _, name, view, _ in blocks if view == "accuracy")]:
        if not (experiment := Experiment(root / "results/published" / name)).curves:
            continue
        if name == GRID:
            for plot in grid.plots(experiment):
                yield root / f"docs/figures/{name}-{plot.kind}.png", experiment, plot.draw
        else:
            yield root / f"docs/figures/{name}.png", experiment, partial(_curves, experiment)


def _curves(experiment: Experiment) -> Figure:
    titles = {key: ", ".join(names) for key, names in tables.titles(experiment).items()}
    styles = distinct(titles.values(), "random")
    axes = (sheet := Figure(figsize=(5.6, 3.4), layout="constrained")).subplots()
    for key, title in titles.items():
        labels, mean, band = mean_curve(experiment.curves[key], "accuracy", FRACTION)
        axes.plot(labels, 100 * mean, label=title, **styles[title])
        if band is not None:
            axes.fill_between(labels, *100 * band, color=styles[title]["color"], alpha=0.15)
    axes.set(xlabel="Training labels", ylabel="Test accuracy, %")
    if axes.dataLim.ymax > 98:  # or the last points of accuracy could not be told apart
        axes.set_yscale("function", functions=(_stretched, lambda y: 100 - np.exp(-y)))
        axes.set(yticks=[50, 80, 90, 95, 98, 99], ylim=(40, 99.6), xscale="log")
        axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend()
    return sheet


def _stretched(accuracy: np.ndarray) -> np.ndarray:
    """Each halving of the error takes the same height."""
    return -np.log(np.maximum(100 - accuracy, 1e-9))


def publish(root: Path) -> None:
    for name in PAGES:
        (root / name).write_text(page(root, name))
    for path, experiment, draw in drawn(root):
        with rc_context(rc_params()):
            draw().savefig(path, dpi=150, metadata={"Source": experiment.digest})


if __name__ == "__main__":
    parser = ArgumentParser(usage=__doc__)
    parser.add_argument("name", nargs="?")
    parser.add_argument("study", nargs="?", type=Path)
    parser.add_argument("commit", nargs="?")
    parser.add_argument("--add", action="store_true")
    options = parser.parse_args()
    if options.name and not options.commit:
        parser.error("give the study's folder, and the commit that ran it")
    try:
        if options.name:
            record(ROOT, options.name, options.study, options.commit, add=options.add)
        publish(ROOT)
    except InputError as error:
        sys.exit(f"error: {error}")
