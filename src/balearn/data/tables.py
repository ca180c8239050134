"""Datasets given as a table of paths and labels, with an optional split column."""

import os
from functools import cache
from pathlib import Path

from balearn.base.errors import InputError, unknown_name
from balearn.data.collection import SPLIT_NAMES, Collection
from balearn.data.folders import from_files
from balearn.data.images.files import composed, list_images
from balearn.data.labels.matching import Matcher
from balearn.data.labels.reading import SKIP, read_matched


def from_table(table: Path) -> Collection:
    root = table.parent.resolve()
    matcher = cache(lambda: Matcher(list_images(root), table.parent))

    def find(text: str, table: Path) -> list[str]:
        for spelling in (text, text.replace("\\", "/")):
            path = os.path.normpath(root / os.path.expanduser(spelling))  # noqa: PTH111
            if os.path.lexists(path) and not os.path.isdir(path):  # noqa: PTH112
                return [os.path.relpath(path, root)]
        return matcher().find(text, table)  # the folder is listed only if a path needs it

    notices: list[str] = []
    entries = set()
    for record in read_matched([table], find, notices):
        if record.label == SKIP:
            continue
        split = SPLIT_NAMES.get(record.split.lower() or "train")
        if split is None:
            known = set(SPLIT_NAMES.values())
            raise InputError(f"{record.place}: {unknown_name('split', record.split, known)}")
        entries.add((record.path, record.label, split))
    # Sorted, so that reordering the rows does not make a new dataset.
    return from_files(table, root, sorted(entries, key=lambda e: (composed(e[0]), e)), notices)
