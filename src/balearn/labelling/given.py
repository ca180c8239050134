"""A folder and its labels, in each of the forms that the Python calls take."""

import csv
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from balearn.base.cache import cache_scratch
from balearn.base.errors import InputError
from balearn.base.wording import printable
from balearn.data.images.files import list_folder
from balearn.data.labels.reading import Labels, read_labels
from balearn.data.labels.spreadsheet import guard
from balearn.labelling.page.table import with_the_pages_labels
from balearn.learner.sources.files import FileSource

Place = str | os.PathLike[str]
Table: TypeAlias = Mapping[str, str] | pd.Series | pd.DataFrame
GivenLabels: TypeAlias = Place | Table | Sequence[Place | Table] | None
_COLUMNS = ("path", "label", "content", "check")


def folder_of(images: Any) -> Path:
    if not isinstance(images, str | os.PathLike):
        kind = type(images).__name__
        raise InputError(f"images should name a folder, not be {kind}: for that, use a Learner")
    return Path(images).expanduser()


def tables_of(labels: Any) -> list[Path | pd.DataFrame]:
    if labels is None:
        return []
    is_one = isinstance(labels, str | os.PathLike | Mapping | pd.Series | pd.DataFrame)
    several = isinstance(labels, Iterable) and not is_one
    return [_table(each) for each in (labels if several else [labels])]


def _table(given: Any) -> Path | pd.DataFrame:
    if isinstance(given, str | os.PathLike):
        return Path(given).expanduser()
    if isinstance(given, Mapping | pd.Series):
        return pd.DataFrame(list(given.items()), columns=["path", "label"], dtype=object)
    if not isinstance(given, pd.DataFrame):
        raise InputError(
            "labels should be a file, class folders, a mapping from path to label, a table, or a "
            f"list of those, not {type(given).__name__}"
        )
    if not {"path", "label"} <= set(given):
        raise InputError("a table of labels needs the columns 'path' and 'label'")
    return given[[column for column in _COLUMNS if column in given]]


def read_folder(
    folder: Path, tables: Sequence[Path | pd.DataFrame], encoding: str | None
) -> tuple[FileSource, Labels]:
    listing = list_folder(folder)
    source = FileSource(folder.name, folder, listing.images)
    source.notices += listing.notices()
    if not listing.images:
        source.survey()  # which says why, before every row is found to match nothing
    # Through files, so that every form gets the same matching and the same checks.
    with cache_scratch() as scratch:
        files = [
            with_the_pages_labels(table, scratch / str(n), source.notices)
            if isinstance(table, Path)
            else _written(table, scratch / f"table {n}.csv")
            for n, table in enumerate(tables, 1)
        ]
        return source, read_labels(
            files, listing.images, root=folder, encoding=encoding, contents=source.contents
        )


def _written(table: pd.DataFrame, path: Path) -> Path:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = [[guard(_text(cell)) for cell in row] for row in table.itertuples(index=False)]
        csv.writer(file).writerows([list(table), *rows])
    return path


def _text(cell: Any) -> str:
    """pandas turns 1 into 1.0 once its column has an empty cell."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) is True else printable(str(cell))
