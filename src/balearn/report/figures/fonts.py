"""Fonts, and drawing the names that users wrote in them."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

SIZE = 8.5  # points
# Both come with Matplotlib. A PDF embeds the first in a third of the time, and the second has
# more characters.
_MAIN = ("STIXGeneral", "DejaVu Sans")
_FALLBACKS = ("Noto Sans CJK JP", "Noto Sans", "Arial Unicode MS", "Droid Sans Fallback")


@cache
def families() -> tuple[str, ...]:
    """Each character is drawn in the first of these that has it."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return *_MAIN, *(name for name in _FALLBACKS if name in installed)


def without_ligatures(figure: Figure) -> Figure:
    """One ligature, as in least_confident, makes a PDF embed its font twice, which is slow."""
    for text in figure.findobj(Text):
        if hasattr(text, "set_fontfeatures"):  # before 3.11, Matplotlib draws none
            text.set_fontfeatures(["-liga"])
    return figure


def _path(family: str) -> str:
    return font_manager.findfont(FontProperties(family=[family]))


@cache
def _can_draw(character: str) -> bool:
    fonts = (font_manager.get_font(_path(family)) for family in families())
    return character.isprintable() and any(font.get_char_index(ord(character)) for font in fonts)


def inches(text: str) -> float:
    """How wide `text` is drawn."""
    font = FontProperties(family=list(families()), size=SIZE)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def label(name: str, room: float = 1.6) -> str:
    """A name on one line, cut in the middle to fit `room` inches.

    A character that no font has is written as its code point, so that names still differ.
    """
    shown = [c if _can_draw(c) else f"\\u{ord(c):04x}" for c in " ".join(name.split())]
    text, kept = "".join(shown), len(shown)
    while kept > 2 and (width := inches(text)) > room:
        kept = max(min(kept - 1, int(kept * room / width)), 2)
        text = "".join([*shown[: (kept + 1) // 2], "…", *shown[-(kept // 2) :]])
    return text
