"""The one label that a cell holds."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from balearn.base.errors import InputError
from balearn.data.images.files import composed
from balearn.data.labels.refusals import BOXES, ONE_LABEL
from balearn.data.labels.spreadsheet import unguard

SKIP = "skip"
_SPREADSHEET_ERRORS = {"#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#N/A", "#NUM!", "#ERROR!"}
_INVISIBLE = " \u200b\u200e\u200f\u2060"
_REGIONS = {"x", "xmin", "points", "rle", "bbox", "original_width"}
_BOX = re.compile(r"(\w+\t|-?[\d.]+[ ,]+)(-?[\d.]+[\s,]+){3,}-?[\d.]+")  # as list files have them
_LONGEST_LITERAL = 1000


class RegionsError(InputError):
    """Said once for a file, and not for each row."""


def label_in(cell: str) -> str:
    """Empty if there is none yet."""
    if cell in _SPREADSHEET_ERRORS:
        raise InputError(f"the label is the spreadsheet error {cell}")
    if _BOX.fullmatch(cell[:200].rstrip(" ,-")):
        raise RegionsError(f"{cell[:60]!r} is a row of numbers: several labels, or {BOXES}")
    if cell.startswith(("[", "{")):
        cell, *others = dict.fromkeys(_labels_in(_parsed(cell))) or [""]
        if others:
            raise InputError(
                f"{ONE_LABEL}, and this has several: {', '.join([cell, *others])[:200]}"
            )
    if re.search(r"[\x00-\x1f\x7f]", cell):
        raise InputError(f"the label {cell[:60]!r} holds a line break or other control character")
    label = composed(unguard(cell)).replace("\xa0", " ").strip(_INVISIBLE)
    return SKIP if label.casefold() == SKIP else label


def _parsed(cell: str) -> Any:
    """JSON, as Label Studio writes into a cell, or a list as pandas does; or else the text."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError):
        if cell.startswith("['") and len(cell) < _LONGEST_LITERAL:
            return ast.literal_eval(cell)
    return cell


def _labels_in(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _labels_in(each)
    elif not isinstance(value, dict):
        yield str(value)
    elif _REGIONS & value.keys():
        raise RegionsError(f"the labels are {BOXES}")
    elif "choices" in value:
        yield from _labels_in(value["choices"] or [])
    elif isinstance(paths := value.get("taxonomy"), list):
        yield from (str(path[-1]) for path in paths if isinstance(path, list) and path)
    elif len(value) == 1 and value.keys() & {"rating", "number", "text"}:
        yield from _labels_in(*value.values())
    else:
        raise InputError(f"{str(value)[:100]} is JSON, and names no class")
