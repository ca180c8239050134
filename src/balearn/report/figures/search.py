"""The hyperparameter search: how it progressed and what it chose."""

from collections.abc import Iterator
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from balearn.report.figures.layout import Plot, fix_ticks, padded, panels
from balearn.report.figures.style import LineStyle, LineStyles
from balearn.report.folder import Search, Study


def plots(study: Study, dataset: str, styles: LineStyles) -> Iterator[Plot]:
    for recipe in study.recipes:
        searches = [s for s in study.searches if (s.dataset, s.recipe) == (dataset, recipe)]
        if not any(search.winners for search in searches):
            continue
        yield Plot(
            "search_progress",
            (dataset, recipe),
            f"The search's progress: {searches[0].title}",
            "The lowest validation Brier score so far, with a line for each size of training set.",
            partial(_progress, searches),
        )
        yield Plot(
            "search_values",
            (dataset, recipe),
            f"Hyperparameters chosen: {searches[0].title}",
            "The best trial's values by size of training set. Each panel spans the range searched.",
            partial(_values, searches, styles),
        )


def _sizes(searches: list[Search]) -> list[int]:
    return sorted({size for search in searches for size in search.trials})


def _progress(searches: list[Search]) -> Figure:
    sizes = _sizes(searches)
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(sizes)))
    styles: dict[int, LineStyle] = {
        n: {"color": tuple(c)} for n, c in zip(sizes, shades, strict=True)
    }
    legend = {f"{size:,} labels": style for size, style in styles.items()}
    figure, axes = panels([s.model for s in searches], ["Best Brier score"], "Trials", legend)
    steps: LineStyle = {
        "drawstyle": "steps-post",
        "marker": "o",
        "markersize": 2.5,
        "markevery": [-1],
    }
    seen = []
    for (panel,), search in zip(axes, searches, strict=True):
        for size, trials in search.trials.items():
            best = np.fmin.accumulate(trials["brier"].to_numpy(float, na_value=np.nan))
            panel.plot(np.arange(1, len(best) + 1), best, **steps, **styles[size])
            seen.append(best)
    for (panel,) in axes:
        panel.set_ylim(0, 1.05 * np.nanmax(np.concatenate(seen)) or 1)
    return figure


def _values(searches: list[Search], styles: LineStyles) -> Figure:
    names = list(dict.fromkeys(name for search in searches for name in search.space))
    legend = {search.model: styles.models[search.model] for search in searches}
    figure, axes = panels(names, ["Value"], "Training labels", legend, own_scales=True)
    sizes = _sizes(searches)
    for (panel,), name in zip(axes, names, strict=True):
        having = [search for search in searches if name in search.space]
        for position, search in enumerate(having):
            values = [best[name] for best in search.winners.values()]
            # Later dots are smaller, so that equal choices do not hide each other.
            dots: LineStyle = {
                "marker": "o",
                "markersize": 2.5 + 1.2 * (len(having) - 1 - position),
            }
            panel.plot(list(search.winners), values, **dots, **legend[search.model])
        panel.set(xscale="log", xlim=(sizes[0] / 1.3, sizes[-1] * 1.3))
        fix_ticks(panel.xaxis, sizes[:: ceil(len(sizes) / 4)])
        _span_the_range(panel, [search.space[name] for search in having])
    return figure


def _span_the_range(panel: Axes, spaces: list[dict[str, Any]]) -> None:
    ends = sorted({end for s in spaces for end in s.get("values") or (s["low"], s["high"])})
    low, high = ends[0], ends[-1]
    kinds = {space["kind"] for space in spaces}
    if "uniform" in kinds or low <= 0:
        panel.set_ylim(padded(low, high))
    else:
        panel.set(yscale="log", ylim=np.exp(padded(np.log(low), np.log(high))))
        middle = float(f"{(low * high) ** 0.5:.1g}")
        fix_ticks(panel.yaxis, ends if kinds == {"choice"} else [low, middle, high])
