"""Which names of classes are one name, spelt in two ways."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

# Other compatibility forms carry a meaning: x² is not x2.
_SAME_LETTER = ("<wide>", "<narrow>", "<compat>")
_STOPS = " .,;:。、"
_QUOTED = re.compile(r"[\"'“”„‘’«](.+)[\"'“”‘’»]")
# Between letters only: 1-2 is not 12, and A- is not A.
_JOINTS = re.compile(r"(?<=[^\W\d_])[-‐–_ .'’]+(?=[^\W\d_])|(?<=[^\W\d_])[?!]+$")


def loosely(label: str) -> str:
    """What labels share that differ only in case, spacing, width, quotes or a closing stop."""
    if not label.isascii():
        label = unicodedata.normalize("NFC", "".join(map(_plain, label)))
    spaced = " ".join(label.casefold().split())
    bare = spaced.rstrip(_STOPS)
    if quoted := _QUOTED.fullmatch(bare):
        bare = quoted[1].rstrip(_STOPS)
    return bare or spaced


def alike(labels: Iterable[str]) -> Iterator[tuple[str, str, bool]]:
    """Each label that is much like an earlier one, that one, and whether it is surely a slip.

    A and a, 007 and 7, or `cat?` and `cat` may both be meant.
    """
    spellings, kin = dict[str, str](), dict[str, str]()
    for label in dict.fromkeys(labels):
        number = re.fullmatch(r"0*([0-9]+?)(?:[.,]0+)?", (key := loosely(label))[:50])
        same = spellings.setdefault(key, label)
        near = kin.setdefault(number[1] if number else _JOINTS.sub("", key), label)
        if same != label:
            yield label, same, len(key) > 1 and not number
        elif near != label:
            yield label, near, False


def _plain(character: str) -> str:
    if unicodedata.category(character) == "Cf":  # invisible
        return ""
    is_variant = unicodedata.decomposition(character).startswith(_SAME_LETTER)
    return unicodedata.normalize("NFKC", character) if is_variant else character
