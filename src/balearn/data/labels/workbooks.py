"""Reading the cells of an .xlsx workbook as the spreadsheet shows them."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from balearn.base.errors import InputError
from balearn.data.labels.rows import MAX_COLUMNS, Row, Sheet

_HEAD = 1000  # rows that are read before it is known that the sheet has labels


def unpacked_size(path: Path, data: bytes) -> int:
    with _as_a_workbook(path), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return sum(member.file_size for member in archive.infolist())


def worksheets(path: Path, data: bytes) -> list[Sheet]:
    @cache
    def whole() -> dict[str, list[Row]]:
        with _as_a_workbook(path):
            if _has_formulas(sheets := _cells(data, computed=False)):
                _use_results(sheets, _cells(data, computed=True))
        return sheets

    def rows(title: str) -> Iterator[Row]:
        yield from heads[title]
        if len(heads[title]) == _HEAD:
            yield from whole()[title][_HEAD:]

    with _as_a_workbook(path):
        if _has_formulas(heads := _cells(data, computed=False, most=_HEAD)):
            _use_results(heads, _cells(data, computed=True, most=_HEAD))
    return [Sheet(title, partial(rows, title)) for title in heads]


@contextmanager
def _as_a_workbook(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            yield
    except Exception as error:  # openpyxl raises many types on damaged files
        raise InputError(
            f"{path} cannot be read as a workbook ({error}): save it as CSV or .xlsx. "
            "If it is an archive, unpack it first"
        ) from error


def _cells(data: bytes, *, computed: bool, most: int | None = None) -> dict[str, list[Row]]:
    from openpyxl import load_workbook

    sheets: dict[str, list[Row]] = {}
    with closing(load_workbook(io.BytesIO(data), read_only=True, data_only=computed)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs record them wrongly
                texts = ([_text(cell) for cell in row[:MAX_COLUMNS]] for row in sheet.iter_rows())
                filled = (Row(number, row) for number, row in enumerate(texts, 1) if any(row))
                sheets[sheet.title] = list(islice(filled, most))
    return sheets


def _has_formulas(sheets: dict[str, list[Row]]) -> bool:
    return any(c.startswith("=") for rows in sheets.values() for r in rows for c in r.cells)


def _use_results(formulas: dict[str, list[Row]], results: dict[str, list[Row]]) -> None:
    """Put each formula's result in its place. With no result at all, it was meant as text."""
    for title, rows in formulas.items():
        computed = dict(results[title])
        pairs = [
            (cells, column, "".join(computed.get(number, [])[column : column + 1]))
            for number, cells in rows
            for column, cell in enumerate(cells)
            if cell.startswith("=")
        ]
        if any(result for _, _, result in pairs):
            for cells, column, result in pairs:
                cells[column] = result


def _text(cell: Any) -> str:
    """A cell as the spreadsheet shows it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and float(value).is_integer():
        padded = re.fullmatch(r"0+", cell.number_format or "")
        return f"{int(value):0{len(padded[0]) if padded else 1}d}"
    return str(value).strip().removesuffix(" 00:00:00")
