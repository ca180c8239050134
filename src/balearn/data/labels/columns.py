"""Reading a table's rows as paths, labels and splits."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from balearn.base.errors import InputError
from balearn.base.wording import some_of
from balearn.data.labels.cells import SKIP
from balearn.data.labels.headers import Start, by_extension, by_matching, by_names
from balearn.data.labels.marks import Mark, marks_reader
from balearn.data.labels.refusals import BOXES
from balearn.data.labels.roles import Role, label_role, split_role
from balearn.data.labels.rows import BOX_COLUMNS, Row, Sheet, is_image, key_of
from balearn.data.labels.sheets import read_sheets
from balearn.data.labels.spreadsheet import unguard_value

_HEADER_WITHIN = 100  # rows
_TOP_CELLS = 100_000
_ENOUGH_ROWS = 100  # of an excerpt, to speak for the whole table


class Record(NamedTuple):
    place: str  # the file and row, for messages
    path: str
    label: str
    split: str
    is_tags: bool = False  # its column's name suggests several labels
    content: str = ""  # the hash of the file that was labelled, if balearn wrote the row
    mark: Mark | None = None  # if it is a check's answer


class _Table(NamedTuple):
    sheet: Sheet
    place: str
    header: Row  # with no cells if there is none
    rows: list[Row]
    path: int
    label: Role
    split: Role | None


def read_records(
    path: Path,
    notices: list[str],
    encoding: str | None = None,
    exists: Callable[[str], bool] | None = None,
    *,
    with_split: bool = False,
) -> list[Record]:
    """`exists` says whether a cell names an image. Without it, a name needs its extension."""
    sheets = read_sheets(path, notices, encoding)
    matching = [partial(by_matching, exists=exists)] if exists else []
    locators: list[Callable[[list[Row]], Start | None]] = [
        by_names,
        partial(by_extension, exists=exists or is_image),
        *matching,
    ]
    for is_list in (False, True):
        tops = [(sheet, _top(sheet)) for sheet in sheets if sheet.is_list == is_list]
        for locate in locators[is_list:]:
            starts = ((sheet, start) for sheet, top in tops if (start := locate(top)))
            if exists:
                starts = (pair for pair in starts if _is_worth_reading(path, *pair, exists))
            tables = (_table(path, sheet, start, bool(sheets[1:])) for sheet, start in starts)
            if table := _choose(path, filter(None, tables), notices):
                _check_boxes(table, notices)
                roles = [table.label, *[table.split] * with_split]
                notices += [
                    f"{table.place}: {role.notice}." for role in roles if role and role.notice
                ]
                if {"epistemic", "aleatoric"} <= set(table.header.cells):
                    notices.append(
                        f"{table.place} holds predictions: each row now counts as a label that you "
                        "gave."
                    )
                return list(_records(table))
    if exists and (listed := _by_folder(path, sheets[0], exists)):
        notices.append(f"{path} lists only paths, so each image's label is the name of its folder.")
        return listed
    return _refuse(path, sheets, notices)


def _top(sheet: Sheet) -> list[Row]:
    rows, cells = list[Row](), 0
    with suppress(InputError):  # this may be the wrong delimiter; if not, it is raised later
        for row in islice(sheet.rows(), _HEADER_WITHIN):
            rows.append(row)
            if (cells := cells + len(row.cells)) > _TOP_CELLS:
                break
    return rows


def _is_worth_reading(
    file: Path, sheet: Sheet, start: Start, exists: Callable[[str], bool]
) -> bool:
    """A long file is judged by an excerpt first, since most of its labels must find an image."""
    if sheet.excerpt is None:
        return True
    after = start.header.number if start.header else 0
    rows = [*_top(sheet), *(Row(after + 1, row.cells) for row in sheet.excerpt())]
    table = _table(file, Sheet("", rows.__iter__), start, among_others=False)
    paths, marks = [table.path] if table else start.paths, marks_reader(start.header or Row(0, []))
    if any(marks(row)[0] or any(exists(row.cell(c)) for c in paths) for row in rows):
        return True
    if table is None:
        return False
    labelled = [row for row in table.rows if table.label.read(row).lower() not in ("", SKIP)]
    if len(labelled) < _ENOUGH_ROWS:
        return True
    raise InputError(
        f"{file} is no table of these images: of {len(labelled):,} rows from all over it, none "
        f"names one. {sheet.unit.capitalize()} {labelled[0].number} has "
        f"{labelled[0].cell(table.path)[:100]!r} for a path"
    )


def _table(file: Path, sheet: Sheet, start: Start, among_others: bool) -> _Table | None:
    place = f"{file}, sheet {sheet.title!r}" if sheet.title and among_others else str(file)
    header = start.header or Row(0, [])
    # A header comes again where files were joined end to end.
    rows = [r for r in sheet.rows() if r.number > header.number and r.cells != header.cells]
    columns = dict.fromkeys([*start.paths, *range(len(header.cells))])
    holding_files = (c for c in columns if any(is_image(row.cell(c)) for row in rows[:100]))
    path = next(holding_files, start.paths[0])
    rows = [row for row in rows if is_image(row.cell(path)) or not row.cells[0].startswith("#")]
    filled = [row for row in rows if is_image(row.cell(path)) or any(row.cells[1:])]  # no titles
    split = split_role(header, filled, path)
    label = label_role(place, header, filled, {path, *(split.columns if split else [])})
    return label and _Table(sheet, place, header, rows, path, label, split)


def _choose(path: Path, tables: Iterator[_Table], notices: list[str]) -> _Table | None:
    """The first delimiter that fits, or the first worksheet that is more than a template."""
    if (first := next(tables, None)) is None or not first.sheet.title:
        return first
    table, *others = sorted([first, *tables], key=lambda t: not any(map(t.label.read, t.rows)))
    if unread := [repr(other.sheet.title) for other in others]:
        notices.append(f"{path}: read the sheet {table.sheet.title!r}, not {some_of(unread)}.")
    return table


def _check_boxes(table: _Table, notices: list[str]) -> None:
    """One box an image, as GTSRB has, still gives the image one label."""
    if not (boxes := table.header.named(BOX_COLUMNS)) or not table.rows:
        return
    distinct = {(row.cell(table.path), *map(row.cell, boxes)) for row in table.rows}
    image, count = Counter(sorted(path for path, *_ in distinct)).most_common(1)[0]
    if count > 1:
        raise InputError(f"{table.place} holds {BOXES}: {image} has {count:,} of them")
    notices.append(f"{table.place}: its boxes are ignored, and each label is the whole image's.")


def _records(table: _Table) -> Iterator[Record]:
    header, label = table.header, table.label.columns[-1]
    used = [table.path, label, *(table.split.columns if table.split else [])]
    width = max([*used, *(i for i, cell in enumerate(header.cells) if cell)]) + 1
    is_tags = key_of(header.cell(label)) == "tags"
    marks, is_ours = marks_reader(header), bool(header.named(["entry", "guess"]))
    for row in table.rows:
        place = f"{table.place}, {table.sheet.unit} {row.number}"
        # Beyond a column that is not the label, such a cell is only a remark in the margin.
        if label == width - 1 and any(row.cells[width:]):
            raise InputError(
                f"{place} has more cells than the header: put quotation marks around a name or "
                "label that holds the separator, and give every column a name"
            )
        split = table.split.read(row) if table.split else ""
        path = row.cell(table.path)
        (content, mark), text = marks(row), table.label.read(row)
        text = unguard_value(text) if is_ours and content else text
        yield Record(place, path, text, split, is_tags, content, mark)


def _by_folder(path: Path, sheet: Sheet, exists: Callable[[str], bool]) -> list[Record]:
    top = _top(sheet)
    if any(any(row.cells[1:]) for row in top) or not any(exists(row.cells[0]) for row in top[:1]):
        return []
    rows = [(row, re.split(r"[/\\]", row.cells[0])) for row in sheet.rows()]
    if any(len(parts) < 2 for _, parts in rows) or len({parts[-2] for _, parts in rows}) < 2:
        return []
    return [Record(f"{path}, row {r.number}", r.cells[0], parts[-2], "") for r, parts in rows]


def _refuse(path: Path, sheets: list[Sheet], notices: list[str]) -> list[Record]:
    rows = [row for sheet in sheets if not sheet.is_list for row in _top(sheet)[:10]]
    if not rows:
        for sheet in sheets:
            next(sheet.rows(), None)  # raises if the first row is broken
        notices.append(f"{path} is empty.")
        return []
    widest = max(rows, key=lambda row: len(row.cells))
    numbers = sum(bool(re.fullmatch(r"-?[\d.]+", cell)) for cell in widest.cells)
    hint = f". It seems to hold {BOXES}" * (numbers > 3 or bool(widest.named(BOX_COLUMNS)))
    raise InputError(
        f"{path} needs a column named 'path' and one named 'label'. Row {widest.number} has: "
        + some_of([repr(cell[:60]) for cell in widest.cells], separator=", ")
        + hint
    )
