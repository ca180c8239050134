"""Which of a table's columns give the split, and which the label."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from balearn.base.errors import InputError
from balearn.base.wording import some_of
from balearn.data.labels.rows import (
    BOX_COLUMNS,
    LABEL_COLUMNS,
    NEVER_LABELS,
    PATH_COLUMNS,
    SPLIT_COLUMNS,
    Row,
    key_of,
)
from balearn.data.names import SPLIT_NAMES, means_unlabelled, plain_split

_FLAGS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "yes"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "no", ""], False),
}
_SPLIT_FLAG = re.compile(rf"(?:is|in|for)?({'|'.join(SPLIT_NAMES)})(?:set|image|img)?")


class Role(NamedTuple):
    columns: list[int]
    read: Callable[[Row], str]
    notice: str = ""


def split_role(header: Row, rows: list[Row], path: int) -> Role | None:
    taken = {path, *header.named(LABEL_COLUMNS)}
    columns = [c for c in range(max(len(row.cells) for row in [header, *rows])) if c not in taken]
    for column in header.named(SPLIT_COLUMNS):
        is_named = key_of(header.cells[column]) == "split"
        if is_named or any(row.cell(column).lower() in SPLIT_NAMES for row in rows):
            return _names_of_splits(header, column)
    if len([c for c in columns if any(row.cell(c) for row in rows)]) < (
        2 if len(taken) == 1 else 1
    ):
        return None  # the one column that is left is the label
    for column in columns:
        values = {row.cell(column) for row in rows} - {""}
        splits = set(map(plain_split, values - {"UNASSIGNED"}))  # Google's word for none
        if None not in splits and ("UNASSIGNED" in values or splits > {"train"}):
            return _names_of_splits(header, column)
    flags = {
        column: SPLIT_NAMES[name[1]]
        for column in columns
        if (name := _SPLIT_FLAG.fullmatch(key_of(header.cell(column)))) and _is_flag(rows, column)
    }
    # Alone, `train` may be a class, and `valid` may mean sound.
    if len(flags) > 1 or any(key_of(header.cells[c]) not in SPLIT_NAMES for c in flags):
        return _flags_of_splits(header, rows, flags)
    return None


def _names_of_splits(header: Row, column: int) -> Role:
    name = repr(header.cells[column]) if header.cell(column) else f"number {column + 1}"
    return Role(
        [column],
        lambda row: row.cell(column).removeprefix("UNASSIGNED"),
        f"the split comes from the column {name}",
    )


def _flags_of_splits(header: Row, rows: list[Row], flags: dict[int, str]) -> Role | None:
    """As fastai's `is_valid`."""
    otherwise = "test" if set(flags.values()) == {"train"} else "train"

    def read(row: Row) -> str:
        return next((s for c, s in flags.items() if _is_set(row, c)), otherwise)

    if "train" not in map(read, rows):
        return None  # then `valid` means sound, or some such
    names = some_of([repr(header.cells[column]) for column in flags], separator=" and ")
    return Role(list(flags), read, f"the split comes from the column {names}")


def label_role(file: str, header: Row, rows: list[Row], taken: set[int]) -> Role | None:
    """`taken` are the columns of the path and the split."""
    named = [column for column in header.named(LABEL_COLUMNS) if column not in taken]
    if header.cells:
        others = {c for c, cell in enumerate(header.cells) if cell} - taken
        others -= set(header.named([*NEVER_LABELS, *SPLIT_COLUMNS, *BOX_COLUMNS]))
    else:
        others = {c for row in rows for c, cell in enumerate(row.cells) if cell} - taken
    if header.cells and (role := _one_hot(header, rows, sorted(others), bool(named))):
        return role
    if named:
        return _named_column(file, header, rows, named)
    if len(others) > 1:  # a running number or a second name of the file is no label
        others = {c for c in others if not _counts_rows(rows, c)} - set(header.named(PATH_COLUMNS))
    if len(others) != 1:
        return None
    column = others.pop()
    notice = f"labels were taken from the column {header.cell(column)!r}" * bool(header.cells)
    return Role([column], lambda row: row.cell(column), notice)


def _named_column(file: str, header: Row, rows: list[Row], named: list[int]) -> Role:
    column, *rivals = [c for c in named if any(row.cell(c) for row in rows)] or named[:1]
    used, unused = header.cells[column], [header.cells[rival] for rival in rivals]
    if key_of(used) in map(key_of, unused):
        raise InputError(f"{file}, row {header.number}: two columns are named {used!r}")
    notice = f"labels were taken from the column {used!r}, not {some_of(list(map(repr, unused)))}"
    return Role([column], lambda row: row.cell(column), notice * bool(unused))


def _one_hot(header: Row, rows: list[Row], others: list[int], has_named: bool) -> Role | None:
    columns = [c for c in others if _is_flag(rows, c)]
    ticked = [sum(_is_set(row, c) for c in columns) for row in rows]
    if len(columns) < 2 or not any(ticked):
        return None
    # Beside other columns, or if one class is called `y` or `target`, only a perfect fit will do.
    if (has_named or columns != others) and set(ticked) != {1}:
        return None
    if has_named and (len(columns) < 3 or not set(header.named(LABEL_COLUMNS)) <= set(columns)):
        return None
    classes = [c for c in columns if not means_unlabelled(header.cells[c])]

    def read(row: Row) -> str:
        labels = [header.cells[c] for c in classes if _is_set(row, c)]
        return json.dumps(labels) if labels[1:] else "".join(labels)

    names = some_of([header.cells[c] for c in classes], separator=", ")
    return Role(columns, read, f"each of the columns {names} is a class")


def _is_set(row: Row, column: int) -> bool:
    return _FLAGS.get(row.cell(column).lower(), False)


def _is_flag(rows: list[Row], column: int) -> bool:
    cells = (row.cell(column).lower() for row in rows)
    return all(cell in _FLAGS for cell in cells) and any(row.cell(column) for row in rows)


def _counts_rows(rows: list[Row], column: int) -> bool:
    cells = {row.cell(column) for row in rows}
    return len(cells) == len(rows) > 2 and all(cell.isdecimal() for cell in cells)
