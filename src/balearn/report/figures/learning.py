"""Curves against the number of labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from balearn.report.curves import mean_curve
from balearn.report.figures.layout import Plot, fix_ticks, padded, panels
from balearn.report.figures.style import LineStyle, LineStyles
from balearn.report.folder import Grid, Runs, Study

_MOST_BANDS = 8  # more than these hide the lines
_BAND_ROOM = 0.35  # above and below the means, as a share of their range
_LONG = 100  # times the first round's labels; past this, the labels are on a log scale
_IMBALANCE = 1.5  # of the test set's commonest class to its rarest
_MOST_LATE_POINTS = 80  # along the whole curve; more, and the noise of single rounds hides it


@dataclass(frozen=True)
class _Row:
    column: str
    label: str
    scale: float = 1
    late: bool = False
    ceiling: float = np.inf


def _whole_and_late(column: str, label: str) -> list[_Row]:
    return [_Row(column, label, 100, late, ceiling=100) for late in (False, True)]


_ACCURACY = _whole_and_late("accuracy", "Test accuracy, %")


def plots(study: Study, grid: Grid, styles: LineStyles) -> Iterator[Plot]:
    subject = grid.dataset, grid.recipe
    by_model = {model: grid.of_model(model) for model in grid.models}
    late = _about_late_row([grid])
    crowded = f" With over {_MOST_BANDS} lines, bands are left out."
    bands = _about_bands([grid]) + crowded * (len(grid.functions) > _MOST_BANDS)
    yield Plot(
        "curves_by_model",
        subject,
        f"Learning curves by model: {grid.title}",
        f"{bands} {late}",
        partial(_curves, by_model, styles.functions, _ACCURACY),
    )
    if len(grid.models) > 1 or len(grid.functions) > _MOST_BANDS:
        yield Plot(
            "curves_by_function",
            subject,
            f"Learning curves by function: {grid.title}",
            f"{_about_bands([grid])} {late}",
            partial(
                _curves, {f: grid.of_function(f) for f in grid.functions}, styles.models, _ACCURACY
            ),
        )
    counts = study.used(grid.dataset, "test_counts")
    if max(counts) > _IMBALANCE * min(counts):
        rows = _whole_and_late("balanced_accuracy", "Balanced accuracy, %")
        yield Plot(
            "balanced_accuracy",
            subject,
            f"Balanced accuracy: {grid.title}",
            f"The classes differ in size, and here each counts the same. {bands} {late}",
            partial(_curves, by_model, styles.functions, rows),
        )
    rows = [_Row("aleatoric", "Aleatoric, nats"), _Row("epistemic", "Epistemic, nats")]
    searched = any(s.winners and (s.dataset, s.recipe) == subject for s in study.searches)
    steps = " A step can mark a change to the hyperparameters searched at another size." * searched
    yield Plot(
        "uncertainty",
        subject,
        f"Aleatoric and epistemic uncertainty: {grid.title}",
        "Means over the test set. Aleatoric is the mean entropy of the sampled predictions, and "
        f"epistemic is their disagreement, which a model without a posterior lacks. {bands}{steps}",
        partial(_curves, by_model, styles.functions, rows),
    )


def recipe_plots(study: Study, dataset: str, styles: LineStyles) -> Iterator[Plot]:
    grids = study.grids_of(dataset)
    if len(grids) < 2:
        return
    # One model keeps the lines few: the first of those with the most results.
    model = max(study.models, key=lambda m: sum(len(grid.of_model(m)) for grid in grids))
    stacks: dict[str, dict[str, Runs]] = {}
    for grid in grids:
        for function, runs in grid.of_model(model).items():
            stacks.setdefault(function, {})[grid.recipe] = runs
    late = _about_late_row(grids)
    yield Plot(
        "recipes",
        (dataset,),
        f"Recipes compared: {dataset}, {model}",
        f"Validation labels are counted. {_about_bands(grids)} {late}",
        partial(_curves, stacks, styles.recipes, _ACCURACY, "n_labels"),
    )


def _about_bands(grids: list[Grid]) -> str:
    counts = {len(runs) for grid in grids for runs in grid.pairs.values()}
    if max(counts) == 1:
        return "Each line is one run."
    if max(counts) == 2:
        return "Lines are means, and bands span the two runs, too few for a useful interval."
    two = ", or span the runs where only two finished" * (2 in counts)
    return f"Lines are means over runs, and bands are 95% intervals{two}."


def _about_late_row(grids: list[Grid]) -> str:
    rounds = (len(c["round"]) for g in grids for runs in g.pairs.values() for c in runs.values())
    averaged = ", with neighbouring rounds averaged" * (max(rounds) > _MOST_LATE_POINTS)
    return f"The lower row enlarges the second half of each curve{averaged}."


def _curves(
    stacks: Mapping[str, Mapping[str, Runs]],
    styles: Mapping[str, LineStyle],
    rows: list[_Row],
    axis: str = "n_train",
) -> Figure:
    drawn = {name for lines in stacks.values() for name in lines}
    legend = {name: style for name, style in styles.items() if name in drawn}
    x_label = "Training labels" if axis == "n_train" else "All labels"
    figure, axes = panels(list(stacks), [row.label for row in rows], x_label, legend)
    every = [runs for lines in stacks.values() for runs in lines.values()]
    last = max(_span(runs, axis, late=False)[1] for runs in every)
    for position, row in enumerate(rows):
        start = min(_span(runs, axis, row.late)[0] for runs in every)
        most_points = _MOST_LATE_POINTS if row.late else None
        means: list[float] = []
        bands: list[float] = []
        for stack, lines in zip(axes, stacks.values(), strict=True):
            panel = stack[position]
            for name, runs in lines.items():
                labels, mean, half = mean_curve(runs, row.column, axis, most_points)
                mean = mean * row.scale
                marker = "o" if len(labels) == 1 else ""
                panel.plot(labels, mean, marker=marker, markersize=3, **styles[name])
                own_start, _ = _span(runs, axis, row.late)
                means += _heights_from(own_start, labels, mean)
                if half is not None and len(lines) <= _MOST_BANDS:
                    band = mean - half * row.scale, mean + half * row.scale
                    panel.fill_between(labels, *band, color=styles[name]["color"], alpha=0.13, lw=0)
                    bands += [h for edge in band for h in _heights_from(own_start, labels, edge)]
        limits = _height_limits(means, bands, row.ceiling)
        for stack in axes:
            panel = stack[position]
            if last > _LONG * start:
                panel.set_xscale("log")
                decades = [10**n for n in range(7) if 3 * start <= 10**n <= last]
                fix_ticks(panel.xaxis, [start, *decades])
            panel.set(xlim=(start, last) if last > start else padded(last, last), ylim=limits)
    return figure


def _span(runs: Runs, axis: str, late: bool) -> tuple[float, float]:
    """The labels of one curve, or of its second half: recipes end at different counts."""
    first = min(cell[axis][0] for cell in runs.values())
    last = max(cell[axis][-1] for cell in runs.values())
    return (first + last) / 2 if late else first, last


def _heights_from(start: float, labels: np.ndarray, heights: np.ndarray) -> list[float]:
    if not len(labels) or labels[-1] < start:
        return []
    shown = np.append(heights[labels >= start], np.interp(start, labels, heights))
    return list(shown[np.isfinite(shown)])


def _height_limits(means: list[float], bands: list[float], ceiling: float) -> tuple[float, float]:
    """Room for the bands too, but only so much: those of a few runs would flatten the means."""
    if not means:
        return 0, 1
    low, high = min(means), max(means)
    room = _BAND_ROOM * (high - low)
    every = means + bands
    return padded(max(min(every), low - room, 0), min(max(every), high + room, ceiling))
