"""How every figure looks: fonts, colours, and text that users wrote."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import matplotlib
from matplotlib import font_manager

from balearn.report.folder import Study

# Okabe and Ito's colours for functions, and Paul Tol's muted ones for models. Both sets are safe
# for colour-blind readers; past their end, dashes tell lines apart.
_FUNCTION_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#C7B800")
_MODEL_COLOURS = ("#332288", "#CC6677", "#44AA99", "#999933", "#AA4499", "#88CCEE", "#882255")
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)))
_BASELINE = "#333333"
# These keep their colours from one study to the next.
_USUAL_FUNCTIONS = ("least_confident", "margin", "entropy", "bald")
_USUAL_MODELS = ("mcdo", "vgdo", "bbb")
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans", "Arial Unicode MS", "Droid Sans Fallback")

Pen = dict[str, Any]  # a line's colour and dashes


@dataclass(frozen=True)
class Pens:
    functions: dict[str, Pen]
    models: dict[str, Pen]

    @classmethod
    def of(cls, study: Study) -> "Pens":
        return cls(
            _assign(study.functions, study.random, _USUAL_FUNCTIONS, _FUNCTION_COLOURS),
            _assign(study.models, study.classical, _USUAL_MODELS, _MODEL_COLOURS),
        )


def _assign(
    names: Iterable[str], baseline: str | None, usual: tuple[str, ...], colours: tuple[str, ...]
) -> dict[str, Pen]:
    pens = [{"color": colour, "linestyle": dashes} for dashes, colour in product(_DASHES, colours)]
    assigned = {name: pen for name, pen in zip(usual, pens, strict=False) if name in names}
    if baseline is not None:
        assigned[baseline] = {"color": _BASELINE, "linestyle": "-"}
    free = [pen for pen in pens if pen not in assigned.values()]
    others = [name for name in names if name not in assigned]
    return assigned | {name: free[i % len(free)] for i, name in enumerate(others)}


def rc_params() -> dict[Any, Any]:
    """Matplotlib's defaults and ours, so that a user's matplotlibrc changes nothing."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    return defaults | {
        "font.family": list(_fonts()),
        "font.size": 7.5,
        "axes.titlesize": 8,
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
        **{f"{axis}tick.labelsize": 7 for axis in "xy"},
        **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
        **{f"{axis}tick.major.pad": 2 for axis in "xy"},
        **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    }


@cache
def _fonts() -> tuple[str, ...]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ("DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed))


@cache
def _can_draw(character: str) -> bool:
    paths = (font_manager.findfont(font_manager.FontProperties([name])) for name in _fonts())
    return any(font_manager.get_font(path).get_char_index(ord(character)) for path in paths)


def label(name: str, most: int = 24) -> str:
    """A name on one line, shortened in the middle, with code points for glyphs that no font has."""
    text = "".join(
        c if c.isprintable() and (c.isascii() or _can_draw(c)) else f"\\u{ord(c):04x}"
        for c in " ".join(name.split())
    )
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
