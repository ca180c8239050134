"""Finding a table's header, and the column that names the images."""

from collections.abc import Callable
from typing import NamedTuple

from balearn.data.labels.rows import LABEL_COLUMNS, PATH_COLUMNS, Row, is_image


class Start(NamedTuple):
    header: Row | None
    paths: list[int]  # candidate columns, best first


def by_names(top: list[Row]) -> Start | None:
    for row in top:
        if any(map(is_image, row.cells)) and len(row.cells) > 1:
            break
        if (paths := row.named(PATH_COLUMNS)) and row.named(LABEL_COLUMNS):
            return Start(row, paths)
    return None


def by_extension(top: list[Row], exists: Callable[[str], bool]) -> Start | None:
    """For unusual or missing names: file names in one column."""
    top = [r for r in top if len(r.cells) > 1 and (any(r.cells[1:]) or is_image(r.cells[0]))]
    first = next((i for i, row in enumerate(top) if any(map(is_image, row.cells))), None)
    if first is None:
        return None
    column = next(i for i, cell in enumerate(top[first].cells) if is_image(cell))
    while (
        first
        and _looks_like_data(top[first - 1], top[first:], column)
        and exists(top[first - 1].cell(column))
    ):
        first -= 1  # a name with no extension
    return Start(top[first - 1] if first else None, [column])


def by_matching(top: list[Row], exists: Callable[[str], bool]) -> Start | None:
    """For names with no extension: the column that names the most images."""
    top = [r for r in top if len(r.cells) > 1 and (any(r.cells[1:]) or exists(r.cells[0]))]
    columns = range(min(max((len(row.cells) for row in top), default=0), 20))
    found = {
        c: {text for text in {r.cell(c) for r in top} if text and exists(text)} for c in columns
    }
    if not any(found.values()):
        # No image matches, which the rows will say if the header is clear.
        named = [Start(row, paths) for row in top[:1] if (paths := row.named(PATH_COLUMNS))]
        return named[0] if named and len(top[0].cells) == 2 else None
    # An unnamed first column under a header is pandas's index, whose numbers may match by chance.
    column = max(columns, key=lambda c: (bool(found[c] and top[0].cell(c)), len(found[c])))
    first = next(i for i, row in enumerate(top) if row.cell(column) in found[column])
    # A row above that whose label comes again is no header: its image is missing.
    while first and _looks_like_data(top[first - 1], top[first:], column):
        first -= 1
    return Start(top[first - 1] if first else None, [column])


def _looks_like_data(row: Row, below: list[Row], path: int) -> bool:
    others = [c for c, cell in enumerate(row.cells) if cell and c != path]
    if row.named(PATH_COLUMNS) or row in below or any(row.cells == r.cells for r in below):
        return False
    repeats = any(row.cells[c] == other.cell(c) for c in others for other in below)
    return repeats or any(character.isdigit() for character in row.cell(path))
