"""Placing panels. Sizes are in inches: a layout engine would draw every figure twice more."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from balearn.base.storage import atomic_path
from balearn.report.figures.fonts import inches, label, without_ligatures
from balearn.report.figures.style import LineStyle, rc_params

DPI = 200
WIDTH = 7.2  # the text of a two-column paper
_LEFT, _RIGHT, _TITLE, _BELOW, _BETWEEN_ROWS, _LEGEND_LINE = 0.58, 0.16, 0.22, 0.42, 0.28, 0.19


@dataclass(frozen=True)
class Plot:
    """A figure that is yet to be drawn."""

    kind: str
    subject: tuple[str, ...]  # the dataset, then the recipe; empty if it is of the whole study
    title: str
    caption: str
    draw: Callable[[], Figure]

    def save(self, folder: Path, stem: str) -> None:
        with rc_context(rc_params()):
            figure = without_ligatures(self.draw())
            with atomic_path(folder / f"{stem}.png", durable=False) as scratch:
                figure.savefig(scratch, format="png", dpi=DPI)
            with atomic_path(folder / f"{stem}.pdf", durable=False) as scratch:
                # With no date in it, the same results give the same bytes.
                figure.savefig(scratch, format="pdf", dpi=300, metadata={"CreationDate": None})


def place(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    across, down = figure.get_size_inches()
    return figure.add_axes(
        (left / across, 1 - (top + height) / down, width / across, height / down)
    )


def panels(
    titles: Sequence[str],
    rows: Sequence[str],
    x_label: str,
    legend: Mapping[str, LineStyle],
    *,
    own_scales: bool = False,
) -> tuple[Figure, list[list[Axes]]]:
    """A stack of panels under each title, one for each y label in `rows`, as axes[title][row].

    Unless they have `own_scales`, only the leftmost show y ticks: the caller gives a row one range.
    """
    most = 4 if own_scales or len(titles) > 5 else 5
    bands = ceil(len(titles) / most)
    columns = ceil(len(titles) / bands)
    gap = 0.45 if own_scales else 0.28
    width = min(3.0, (WIDTH - _LEFT - _RIGHT - gap * (columns - 1)) / columns)
    height = min(max(width * 0.8, 1.3), 1.9)
    across = _LEFT + columns * (width + gap) - gap + _RIGHT

    names = [label(name, 2.0) for name in legend]
    widths = [0.47 + inches(name) for name in names]
    legend_lines = 1 if sum(widths) <= across else ceil(len(names) / (across // max(widths)))
    top = 0.08 + _LEGEND_LINE * legend_lines
    band_height = _TITLE + len(rows) * (height + _BETWEEN_ROWS) - _BETWEEN_ROWS + _BELOW
    figure = Figure(figsize=(across, top + bands * band_height))
    figure.legend(
        [Line2D([], [], linewidth=1.6, **style) for style in legend.values()],
        names,
        loc="upper center",
        ncols=ceil(len(names) / legend_lines),
        borderaxespad=0.1,
        columnspacing=1.4,
        handletextpad=0.5,
    )

    stacks = []
    for position, title in enumerate(titles):
        band, column = divmod(position, columns)
        stack = []
        for row, y_label in enumerate(rows):
            down = top + band * band_height + _TITLE + row * (height + _BETWEEN_ROWS)
            axes = place(figure, _LEFT + column * (width + gap), down, width, height)
            axes.xaxis.set_major_locator(_whole_numbers(width))
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.tick_params(labelleft=column == 0 or own_scales)
            axes.grid(axis="y")
            # Fixed positions spare Matplotlib from measuring every tick to place the labels.
            axes.yaxis.set_label_coords(-0.42 / width, 0.5)
            axes.xaxis.set_label_coords(0.5, -0.21 / height)
            if column == 0:
                axes.set_ylabel(y_label)
            stack.append(axes)
        stack[0].set_title(label(title, 0.93 * width))
        stack[-1].set_xlabel(x_label)
        stacks.append(stack)
    return figure, stacks


def _whole_numbers(width: float) -> MaxNLocator:
    return MaxNLocator(int(width / 0.36), steps=[1, 2, 2.5, 5, 10], integer=True)


def padded(low: float, high: float) -> tuple[float, float]:
    margin = 0.05 * (high - low) or 0.02 * abs(high) or 0.5
    return low - margin, high + margin


def fix_ticks(axis: Axis, values: Sequence[float]) -> None:
    axis.set_minor_locator(NullLocator())
    axis.set_ticks(values, [f"{value:g}" for value in values])
