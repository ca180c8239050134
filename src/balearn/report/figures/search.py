"""The hyperparameter search: how it progressed and what it chose."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from balearn.report.figures.layout import Plot, fix_ticks, padded, panels
from balearn.report.figures.style import Pens
from balearn.report.folder import Study, best_trial

Searches = dict[str, dict[int, pd.DataFrame]]  # by model, then by size


def plots(study: Study, dataset: str, pens: Pens) -> Iterator[Plot]:
    searches = {model: sizes for (d, model), sizes in study.searches.items() if d == dataset}
    if not any(t["brier"].notna().any() for sizes in searches.values() for t in sizes.values()):
        return
    yield Plot(
        "search_progress",
        (dataset,),
        f"The search's progress: {dataset}",
        "The lowest validation Brier score so far, with a line for each size of training set.",
        partial(_progress, searches),
    )
    if any(study.models[model]["space"] for model in searches):
        yield Plot(
            "search_values",
            (dataset,),
            f"Hyperparameters chosen: {dataset}",
            "The best trial's values by size of training set. Each panel spans the range searched.",
            partial(_values, study, searches, pens),
        )


def _sizes(searches: Searches) -> list[int]:
    return sorted({size for sizes in searches.values() for size in sizes})


def _progress(searches: Searches) -> Figure:
    sizes = _sizes(searches)
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(sizes)))
    pens = {size: {"color": tuple(shade)} for size, shade in zip(sizes, shades, strict=True)}
    legend = {f"{size:,} labels": pen for size, pen in pens.items()}
    figure, axes = panels(list(searches), ["Best Brier score"], "Trials", legend)
    seen = []
    for (panel,), by_size in zip(axes, searches.values(), strict=True):
        for size, trials in by_size.items():
            best = np.fmin.accumulate(trials["brier"].to_numpy(float, na_value=np.nan))
            look = {"drawstyle": "steps-post", "marker": "o", "markersize": 2.5, "markevery": [-1]}
            panel.plot(np.arange(1, len(best) + 1), best, **look, **pens[size])
            seen.append(best)
    scores = np.concatenate(seen)
    for (panel,) in axes:
        panel.set_ylim(0, 1.05 * np.nanmax(scores) or 1)
    return figure


def _values(study: Study, searches: Searches, pens: Pens) -> Figure:
    ranges: dict[str, dict[str, Any]] = {}  # by hyperparameter, then by model
    for model in searches:
        for name, space in study.models[model]["space"].items():
            ranges.setdefault(name, {})[model] = space
    legend = {model: pens.models[model] for model in searches}
    figure, axes = panels(list(ranges), ["Value"], "Training labels", legend, own_scales=True)
    winners = {
        model: {size: best for size, t in by_size.items() if (best := best_trial(t)) is not None}
        for model, by_size in searches.items()
    }
    sizes = _sizes(searches)
    for (panel,), (name, spaces) in zip(axes, ranges.items(), strict=True):
        ends = [v for s in spaces.values() for v in s.get("values") or (s["low"], s["high"])]
        numeric = not any(isinstance(end, str) for end in ends)
        for model in spaces:
            values = [
                best[name] if numeric else str(best[name]) for best in winners[model].values()
            ]
            panel.plot(list(winners[model]), values, marker="o", markersize=3, **legend[model])
        panel.set(xscale="log", xlim=(sizes[0] / 1.3, sizes[-1] * 1.3))
        fix_ticks(panel.xaxis, sizes[:: -(-len(sizes) // 4)])
        if not numeric:
            continue
        low, high = min(ends), max(ends)
        kinds = {space["kind"] for space in spaces.values()}
        if "uniform" in kinds or low <= 0:
            panel.set_ylim(padded(low, high))
        else:
            panel.set(yscale="log", ylim=np.exp(padded(np.log(low), np.log(high))))
            middle = float(f"{(low * high) ** 0.5:.1g}")
            fix_ticks(
                panel.yaxis, sorted(set(ends)) if kinds == {"choice"} else [low, middle, high]
            )
    return figure
