"""Whether a model is as sure as it is right."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from balearn.report.figures.layout import Plot, panels
from balearn.report.figures.style import LineStyle, LineStyles
from balearn.report.folder import Grid, Study

_FEWEST_IN_A_BIN = 10
_MOST_VECTOR_POINTS = 500  # in one set; past this a PDF opens slowly


def plots(study: Study, grid: Grid, styles: LineStyles) -> Iterator[Plot]:
    subject = grid.dataset, grid.recipe
    yield Plot(
        "calibration",
        subject,
        f"Uncertainty against error: {grid.title}",
        "A point per round. Uncertainty is the mean of 1 − top probability, over the pool. Points "
        "under the diagonal are overconfident. Where points crowd near zero, the axes are on a "
        "square-root scale.",
        partial(_scatter, grid, styles),
    )
    if not (bins := grid.rows(study.reliability)).empty:
        yield Plot(
            "reliability",
            subject,
            f"Reliability at the last round: {grid.title}",
            f"Test predictions of all runs in 15 bins of confidence; bins with fewer than "
            f"{_FEWEST_IN_A_BIN} are left out. Lines under the diagonal are overconfident.",
            partial(_reliability, grid, styles, pooled_bins(bins)),
        )


def _scatter(grid: Grid, styles: LineStyles) -> Figure:
    dot: LineStyle = {"linestyle": "", "marker": "o", "markersize": 4.5, "mew": 0, "zorder": 2}
    legend = {function: styles.functions[function] | dot for function in grid.functions}
    figure, axes = panels(grid.models, ["Uncertainty, pool"], "Test error", legend)
    seen = []
    for (panel,), model in zip(axes, grid.models, strict=True):
        for function, runs in grid.of_model(model).items():
            errors = 1 - np.concatenate([curve["accuracy"] for curve in runs.values()])
            many = len(errors) > _MOST_VECTOR_POINTS
            size, alpha = (1.5, 0.4) if many else (2.5, 0.7)
            style: LineStyle = {
                **legend[function],
                "markersize": size,
                "alpha": alpha,
                "rasterized": many,
            }
            values = np.concatenate([curve["pool_uncertainty"] for curve in runs.values()])
            panel.plot(errors, values, **style)
            seen += [errors, values]
    top = 1.04 * max(np.nanmax(np.concatenate(seen)), 0.01)
    crowded = np.nanmedian(np.concatenate(seen)) < top / 8
    for (panel,) in axes:
        _square(panel, top)
        if crowded:
            _open_the_corner(panel, top)
    return figure


def pooled_bins(bins: pd.DataFrame) -> pd.DataFrame:
    """Confidence and accuracy by (model, function, bin), with runs weighted by their counts."""
    means = ["confidence", "accuracy"]
    weighted = bins.assign(**{name: bins[name].astype(float) * bins["count"] for name in means})
    sums = weighted.groupby(["model", "function", "bin"], observed=True)[["count", *means]].sum()
    sums = sums[sums["count"] >= _FEWEST_IN_A_BIN]
    return sums[means].div(sums["count"], axis=0)


def _reliability(grid: Grid, styles: LineStyles, bins: pd.DataFrame) -> Figure:
    legend = {function: styles.functions[function] for function in grid.functions}
    figure, axes = panels(grid.models, ["Test accuracy"], "Confidence", legend)
    lines = dict(list(bins.groupby(["model", "function"], observed=True)))
    for (panel,), model in zip(axes, grid.models, strict=True):
        _square(panel, 1.02)
        for function, style in legend.items():
            if (line := lines.get((model, function))) is not None:
                points = line["confidence"].to_numpy(), line["accuracy"].to_numpy()
                panel.plot(*points, marker="o", markersize=2, linewidth=0.8, **style)
    return figure


def _square(panel: Axes, top: float) -> None:
    panel.plot([0, top], [0, top], color="#888888", linewidth=0.7, linestyle=(0, (3, 2)))
    panel.set(xlim=(0, top), ylim=(0, top))
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.yaxis.set_major_formatter("{x:g}")


def _open_the_corner(panel: Axes, top: float) -> None:
    """Square-root scales, which spread the late rounds out and, unlike logarithms, keep zero."""
    root = (lambda value: np.sqrt(np.maximum(value, 0)), np.square)
    panel.set_xscale("function", functions=root)
    panel.set_yscale("function", functions=root)
    ticks = [0, *(float(f"{top * part:.1g}") for part in (0.05, 0.25, 0.64))]
    names = [f"{tick:g}" for tick in ticks]
    panel.set_xticks(ticks, names)
    panel.set_yticks(ticks, names)
