"""How every figure looks."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

import matplotlib

from balearn.report.figures import fonts
from balearn.report.folder import Study

# Okabe and Ito's colours for functions, and Paul Tol's muted ones for models and recipes. Both
# are safe for colour-blind readers; past their end, dashes tell lines apart.
_FUNCTION_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#C7B800")
_MODEL_COLOURS = ("#44AA99", "#CC6677", "#332288", "#999933", "#AA4499", "#88CCEE", "#882255")
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)))
_BLACK, _GREY = "#222222", "#999999"
# These keep their colours from one study to the next.
_USUAL_FUNCTIONS = ("least_confident", "margin", "entropy", "bald")
_USUAL_MODELS = ("mcdo", "vgdo", "bbb")

LineStyle = dict[str, Any]  # a line's colour and dashes


@dataclass(frozen=True)
class LineStyles:
    functions: dict[str, LineStyle]
    models: dict[str, LineStyle]
    recipes: dict[str, LineStyle]

    @classmethod
    def of(cls, study: Study) -> "LineStyles":
        return cls(
            _assign(study.functions, study.random, _BLACK, _USUAL_FUNCTIONS, _FUNCTION_COLOURS),
            _assign(study.models, study.classical, _GREY, _USUAL_MODELS, _MODEL_COLOURS),
            _assign(study.recipes, study.baseline_recipe, _GREY, (), _MODEL_COLOURS[::-1]),
        )


def distinct(names: Collection[str], baseline: str | None = None) -> dict[str, LineStyle]:
    """For what has no colour of its own in the study, such as datasets or pairs."""
    return _assign(names, baseline, _BLACK, (), _MODEL_COLOURS)


def _assign(
    names: Collection[str],
    baseline: str | None,
    neutral: str,
    usual: tuple[str, ...],
    colours: tuple[str, ...],
) -> dict[str, LineStyle]:
    styles = [
        {"color": colour, "linestyle": dashes} for dashes, colour in product(_DASHES, colours)
    ]
    assigned: dict[str, LineStyle] = {
        name: style for name, style in zip(usual, styles, strict=False) if name in names
    }
    if baseline is not None:
        assigned[baseline] = {"color": neutral, "linestyle": "-", "zorder": 2.1}
    free = [style for style in styles if style not in assigned.values()]
    others = [name for name in names if name not in assigned]
    assigned |= dict(zip(others, cycle(free)))
    return {name: assigned[name] for name in names}


def rc_params() -> dict[Any, Any]:
    """Matplotlib's defaults and ours, so that a user's matplotlibrc changes nothing."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    return defaults | {
        "font.family": list(fonts.families()),
        "font.size": fonts.SIZE,
        "axes.titlesize": 9,
        "axes.titlepad": 4,
        "axes.titley": 1,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.unicode_minus": True,
        "axes.formatter.useoffset": False,
        "axes.axisbelow": True,
        "grid.color": "#E6E6E6",
        "grid.linewidth": 0.5,
        "legend.frameon": False,
        "lines.linewidth": 1.1,
        "text.parse_math": False,
        "pdf.fonttype": 42,  # many journals refuse the default, Type 3
        **{f"{axis}tick.labelsize": 8 for axis in "xy"},
        **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
        **{f"{axis}tick.major.pad": 2 for axis in "xy"},
        **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    }
