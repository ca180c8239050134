"""The study's figures."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from balearn.report.folder import Study
from balearn.report.outputs import claim

if TYPE_CHECKING:
    from balearn.report.figures.layout import Plot


def write_figures(folder: Path) -> None:
    """Write each figure to `folder`/figures as PNG and PDF, unless `report.figures` is off."""
    study = Study(folder)
    plots = _named(_plan(study)) if study.report.figures else {}
    claim(
        folder / "figures",
        (f"{stem}.{suffix}" for stem in plots for suffix in ("png", "pdf")),
        figures=[
            {"stem": stem, "kind": p.kind, "dataset": next(iter(p.subject), None)}
            | {"title": p.title, "caption": p.caption}
            for stem, p in plots.items()
        ],
    )
    for stem, plot in plots.items():
        plot.save(folder / "figures", stem)


def _plan(study: Study) -> Iterator["Plot"]:
    # Matplotlib is slow to load, and a study without figures never needs it.
    from balearn.report.figures import calibration, images, learning, matrices, search, summary
    from balearn.report.figures.style import LineStyles

    styles = LineStyles.of(study)
    yield from summary.plots(study, styles)
    yield from matrices.across_datasets(study)
    for dataset, info in study.datasets.items():
        data = None if info.get("embeddings") else study.prepared(dataset)
        if data is not None:
            yield from images.class_plots(study, dataset, data)
        yield from learning.recipe_plots(study, dataset, styles)
        for grid in study.grids_of(dataset):
            yield from learning.plots(study, grid, styles)
            yield from calibration.plots(study, grid, styles)
            yield from matrices.plots(study, grid)
            if data is not None:
                yield from images.acquired_plots(study, grid, data)
        yield from search.plots(study, dataset, styles)


def _named(plots: Iterator["Plot"]) -> dict[str, "Plot"]:
    """File names that are distinct and safe on any system, and for LaTeX."""
    named: dict[str, Plot] = {}
    for plot in plots:
        stem = base = "-".join([plot.kind, *map(_slug, plot.subject)])
        number = 1
        while stem in named:
            number += 1
            stem = f"{base}-{number}"
        named[stem] = plot
    return named


def _slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", plain)[:48].strip("-") or "x"
