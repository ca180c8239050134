"""Reading label files: tables of image paths and labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from balearn.base.errors import InputError
from balearn.base.wording import counted, some_of
from balearn.data.images.files import unread_format
from balearn.data.labels import classes
from balearn.data.labels.cells import SKIP, RegionsError, label_in
from balearn.data.labels.columns import Record, read_records
from balearn.data.labels.described import narrow_to_one_folder
from balearn.data.labels.matching import Matcher
from balearn.data.labels.sheets import OVERRULE
from balearn.data.labels.spreadsheet import unguard


class Finder(Protocol):
    def __call__(self, text: str, table: Path) -> list[str]:
        """The images that the cell `text` of the file `table` may mean."""


@dataclass(frozen=True)
class Labels:
    labels: dict[str, str]  # by image, in the order of the files and their rows
    skipped: frozenset[str]
    places: dict[str, str]  # the file and row of each image that is labelled or skipped
    notices: tuple[str, ...]


def read_labels(
    files: Iterable[Path],
    images: Sequence[str],
    *,
    root: Path | None = None,
    encoding: str | None = None,
) -> Labels:
    """Match the rows of `files` to `images`, which are paths relative to the folder `root`.

    An empty label means not yet done, and `skip` means never to be labelled. Rows that contradict
    each other or match no image are all reported in one InputError.
    """
    notices: list[str] = []
    first: dict[str, Record] = {}
    matcher = Matcher(images, root)
    for record in read_matched(files, matcher.find, notices, encoding):
        first.setdefault(record.path, record)
    notices += [*matcher.notices(), *classes.likely_typos(first.values())]
    return Labels(
        labels={image: record.label for image, record in first.items() if record.label != SKIP},
        skipped=frozenset(image for image, record in first.items() if record.label == SKIP),
        places={image: record.place for image, record in first.items()},
        notices=tuple(notices),
    )


def read_matched(
    files: Iterable[Path],
    find: Finder,
    notices: list[str],
    encoding: str | None = None,
    *,
    for_a_study: bool = False,
) -> list[Record]:
    """The rows that have a label, checked, each with the path of the image that it means."""
    records, problems, stale = [], list[str](), []
    for file in map(Path, files):
        exists = partial(_exists, find, file)
        rows = read_records(file, notices, encoding, exists, with_split=for_a_study)
        if rows and not any(record.label for record in rows):
            notices.append(f"{file} adds nothing: its label column is empty.")
        elif for_a_study and (empty := [row.path for row in rows if not row.label]):
            left_out = counted(len(empty), "row")
            notices.append(f"Left out {left_out} with an empty label: {some_of(empty, 5)}.")
        labelled = _labelled(rows, problems)
        matches = [find(unguard(r.path), file) or find(r.path, file) for r in labelled]
        matches = narrow_to_one_folder(file, labelled, matches, notices)
        for record, found in zip(labelled, matches, strict=True):
            if len(found) == 1:
                records.append(record._replace(path=found[0]))
            elif not found and record.label == SKIP:
                stale.append(record.place)  # the image was no good, and has been deleted
            else:
                problems.append(f"{record.place}: {_mismatch(record.path, found)}")
    records = classes.with_whole_numbers(records, notices)
    problems += classes.several_labels(records)
    problems += classes.contradictions(records)
    problems += classes.near_duplicates(records, notices)
    if problems:
        heading = [f"{len(problems):,} problems in the labels:"] if problems[1:] else []
        guesses = [notice for notice in notices if OVERRULE in notice]  # which may be the cause
        raise InputError("\n".join([some_of([*heading, *problems], 21, "\n  "), *guesses]))
    if stale:
        notices.append(f"No image matches {counted(len(stale), 'skipped row')}: {some_of(stale)}.")
    notices += classes.missing_markers(records)
    return records


def _exists(find: Finder, table: Path, text: str) -> bool:
    return 0 < len(text) < 1000 and bool(find(unguard(text), table))


def _labelled(rows: list[Record], problems: list[str]) -> list[Record]:
    labelled = []
    for record in rows:
        try:
            if label := label_in(record.label):
                if not record.path:
                    raise InputError(f"the label {label!r} has no path")
                labelled.append(record._replace(label=label))
        except RegionsError as error:
            raise InputError(f"{record.place}: {error}") from None
        except InputError as error:
            problems.append(f"{record.place}: {error}")
    return labelled


def _mismatch(text: str, found: list[str]) -> str:
    if found:
        return f"'{text}' matches several images ({some_of(found, 3)}): give more of it"
    kind = unread_format(text)
    return f"'{text[:300]}' matches no image" + f": {kind} files are not read" * bool(kind)
