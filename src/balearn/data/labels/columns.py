"""Finding the path, label and split columns in a table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from balearn.base.errors import InputError
from balearn.base.wording import some_of
from balearn.data.collection import SPLIT_NAMES
from balearn.data.images.files import IMAGE_SUFFIXES
from balearn.data.labels.sheets import Row, Sheet, read_sheets

# Best first. Case, spaces, punctuation and a remark in brackets do not count.
PATH_COLUMNS = (
    *("path", "filepath", "imagepath", "imgpath", "relativepath", "filename", "imagefile"),
    *("imagefilename", "file", "fname", "image", "img", "imagename", "imgname", "photo"),
    *("picture", "imageurl", "url", "imageid", "name", "id"),
)
LABEL_COLUMNS = (
    *("label", "choice", "class", "classname", "labelname", "classlabel", "category", "target"),
    *("tag", "annotation", "classid", "labelid", "y"),
)
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset", "usage")
# What balearn and Label Studio write beside the labels.
_NEVER_LABELS = {
    *("guess", "prediction", "confidence", "epistemic", "aleatoric", "id", "annotationid"),
    *("annotator", "createdat", "updatedat", "leadtime", "agreement", "split", "note", "comment"),
}
_HEADER_WITHIN = 100


class Record(NamedTuple):
    place: str  # the file and row, for messages
    path: str
    label: str
    split: str


class _Layout(NamedTuple):
    header: Row | None
    paths: list[int]  # candidate columns, best first
    labels: list[int]


def read_records(path: Path, notices: list[str]) -> list[Record]:
    sheets = read_sheets(path, notices)
    tops = [_top(sheet) for sheet in sheets]
    for locate in (_by_names, _by_content):
        found = [
            (s, layout) for s, top in zip(sheets, tops, strict=True) if (layout := locate(top))
        ]
        if found:
            found.sort(key=lambda pair: not _has_labels(*pair))
            (sheet, layout), *others = found
            if unread := [repr(other.title) for other, _ in others if other.title]:
                notices.append(f"{path}: read the sheet {sheet.title!r}, not {some_of(unread)}.")
            place = f"{path}, sheet {sheet.title!r}" if sheet.title and sheets[1:] else str(path)
            return list(_records(place, sheet, layout, notices))
    rows = [row for top in tops for row in top[:10]]
    if not rows:
        for sheet in sheets:
            next(sheet.rows(), None)  # raises if the first row is broken
        notices.append(f"{path} is empty.")
        return []
    widest = max(rows, key=lambda row: len(row.cells))
    raise InputError(
        f"{path} needs a column named 'path' and one named 'label'. Row {widest.number} has: "
        + some_of([repr(cell[:60]) for cell in widest.cells], separator=", ")
    )


def _has_labels(sheet: Sheet, layout: _Layout) -> bool:
    """False for a worksheet that is only a template."""
    below = layout.header.number if layout.header else 0
    rows = (row for row in sheet.rows() if row.number > below)
    return bool(sheet.title) and any(_cell(row, c) for row in rows for c in layout.labels)


def _top(sheet: Sheet) -> list[Row]:
    rows: list[Row] = []
    with suppress(InputError):  # this may be the wrong delimiter; if not, it is raised later
        rows.extend(islice(sheet.rows(), _HEADER_WITHIN))
    return rows


def _key(cell: str) -> str:
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", cell[:100].casefold())


def _named(header: Row, names: Sequence[str]) -> list[int]:
    keys = [_key(cell) for cell in header.cells]
    return [i for name in names for i, key in enumerate(keys) if key in (name, f"{name}s")]


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _is_title(row: Row) -> bool:
    return not any(row.cells[1:]) and not _is_image(row.cells[0])


def _by_names(top: list[Row]) -> _Layout | None:
    for row in top:
        if any(map(_is_image, row.cells)) and len(row.cells) > 1:
            break
        if (paths := _named(row, PATH_COLUMNS)) and (labels := _named(row, LABEL_COLUMNS)):
            return _Layout(row, paths, labels)
    return None


def _by_content(top: list[Row]) -> _Layout | None:
    """For unusual or missing names: file names in one column, and only one other that can be it."""
    top = [row for row in top if len(row.cells) > 1 and not _is_title(row)]
    first = next((i for i, row in enumerate(top) if any(map(_is_image, row.cells))), None)
    if first is None:
        return None
    column = next(i for i, cell in enumerate(top[first].cells) if _is_image(cell))
    header = top[first - 1] if first else None
    if header is None:
        others = {i for row in top for i, cell in enumerate(row.cells) if cell}
    else:
        others = set(_named(header, LABEL_COLUMNS)) or {
            i for i, cell in enumerate(header.cells) if cell
        } - set(_named(header, [*_NEVER_LABELS, *SPLIT_COLUMNS]))
    others.discard(column)
    return _Layout(header, [column], list(others)) if len(others) == 1 else None


def _cell(row: Row, column: int | None) -> str:
    return row.cells[column] if column is not None and column < len(row.cells) else ""


def _records(file: str, sheet: Sheet, layout: _Layout, notices: list[str]) -> Iterator[Record]:
    header = layout.header or Row(0, [])
    # A header comes again where files were joined end to end.
    rows = [r for r in sheet.rows() if r.number > header.number and r.cells != header.cells]
    columns = dict.fromkeys([*layout.paths, *range(len(header.cells))])
    holding_files = (c for c in columns if any(_is_image(_cell(row, c)) for row in rows[:100]))
    path = next(holding_files, layout.paths[0])
    label, *rivals = [c for c in layout.labels if any(_cell(r, c) for r in rows)] or layout.labels[
        :1
    ]
    if header.cells and label not in _named(header, LABEL_COLUMNS):
        notices.append(f"{file}: labels were taken from the column {_cell(header, label)!r}.")
    if {"epistemic", "aleatoric"} <= set(header.cells):
        notices.append(f"{file} holds predictions: each row now counts as a label that you gave.")
    for rival in rivals:
        used, unused = header.cells[label], header.cells[rival]
        if _key(used) == _key(unused):
            raise InputError(f"{file}, row {header.number}: two columns are named {used!r}")
        notices.append(f"{file}: labels were taken from the column {used!r}, not {unused!r}.")
    splits = (
        column
        for column in _named(header, SPLIT_COLUMNS)
        if _key(header.cells[column]) == "split"
        or any(_cell(row, column).lower() in SPLIT_NAMES for row in rows)
    )
    split = next(splits, None)
    width = max([path, label, *(i for i, cell in enumerate(header.cells) if cell)]) + 1
    for row in rows:
        place = f"{file}, row {row.number}"
        if row.cells[0].startswith("#") and not _is_image(_cell(row, path)):
            continue  # a comment
        # Beyond a column that is not the label, such a cell is only a remark in the margin.
        if label == width - 1 and any(row.cells[width:]):
            raise InputError(
                f"{place} has more cells than the header: put quotation marks around a name or "
                "label that holds the separator, and give every column a name"
            )
        yield Record(place, _cell(row, path), _cell(row, label), _cell(row, split))
