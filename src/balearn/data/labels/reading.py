"""Reading label files: tables of image paths and labels."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Protocol

from balearn.base.errors import InputError
from balearn.base.wording import counted, some_of
from balearn.data.collection import loosely
from balearn.data.images.files import composed
from balearn.data.labels.columns import Record, read_records
from balearn.data.labels.matching import Matcher
from balearn.data.labels.sheets import RESAVE
from balearn.data.labels.spreadsheet import unguard

SKIP = "skip"
_SPREADSHEET_ERRORS = {"#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#N/A", "#NUM!", "#ERROR!"}
_INVISIBLE = " \u200b\u200e\u200f\u2060"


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
    files: Iterable[Path], images: Sequence[str], *, root: Path | None = None
) -> Labels:
    """Match the rows of `files` to `images`, which are paths relative to the folder `root`.

    An empty label means not yet done, and `skip` means never to be labelled. Rows that contradict
    each other or match no image are all reported in one InputError.
    """
    notices: list[str] = []
    first: dict[str, Record] = {}
    matcher = Matcher(images, root)
    for record in read_matched(files, matcher.find, notices):
        first.setdefault(record.path, record)
    notices += [*matcher.notices(), *_likely_typos(first.values())]
    return Labels(
        labels={image: record.label for image, record in first.items() if record.label != SKIP},
        skipped=frozenset(image for image, record in first.items() if record.label == SKIP),
        places={image: record.place for image, record in first.items()},
        notices=tuple(notices),
    )


def read_matched(files: Iterable[Path], find: Finder, notices: list[str]) -> list[Record]:
    """The rows that have a label, checked, each with the path of the image that it means."""
    records, problems, stale = [], [], []
    for file in map(Path, files):
        rows = read_records(file, notices)
        if rows and not any(record.label for record in rows):
            notices.append(f"{file} adds nothing: its label column is empty.")
        for record in rows:
            try:
                if not (label := _label(record.label)):
                    continue
                if not record.path:
                    raise InputError(f"the label {label!r} has no path")
                found = find(unguard(record.path), file) or find(record.path, file)
                if not found and label == SKIP:
                    stale.append(record.place)  # the image was no good, and has been deleted
                    continue
                records.append(record._replace(path=_only(record.path, found), label=label))
            except InputError as error:
                problems.append(f"{record.place}: {error}")
    problems += _contradictions(records)
    problems += _near_duplicates(records, notices)
    if problems:
        heading = [f"{len(problems):,} problems in the labels:"] if problems[1:] else []
        guesses = [notice for notice in notices if RESAVE in notice]  # a wrong one may be the cause
        raise InputError("\n".join([some_of([*heading, *problems], 21, "\n  "), *guesses]))
    if stale:
        notices.append(f"No image matches {counted(len(stale), 'skipped row')}: {some_of(stale)}.")
    return records


def _only(text: str, found: list[str]) -> str:
    if not found:
        raise InputError(f"'{text[:300]}' matches no image")
    if len(found) > 1:
        raise InputError(f"'{text}' matches several images ({some_of(found, 3)}): give more of it")
    return found[0]


def _label(cell: str) -> str:
    if cell in _SPREADSHEET_ERRORS:
        raise InputError(f"the label is the spreadsheet error {cell}")
    if cell.startswith('{"choices"'):  # Label Studio, where several choices are allowed
        try:
            (cell,) = map(str, json.loads(cell)["choices"] or [""])
        except (ValueError, TypeError) as error:
            raise InputError(f"an image takes one label, not {cell}") from error
    if re.search(r"[\x00-\x1f\x7f]", cell):
        raise InputError(f"the label {cell[:60]!r} holds a line break or other control character")
    label = composed(unguard(cell)).replace("\xa0", " ").strip(_INVISIBLE)
    return SKIP if label.casefold() == SKIP else label


def _contradictions(records: Iterable[Record]) -> Iterator[str]:
    first: dict[str, Record] = {}
    for record in records:
        if (other := first.setdefault(record.path, record)).label != record.label:
            yield (
                f"{record.place}: {record.path} is {record.label!r} here, but {other.label!r} in "
                f"{other.place}"
            )


def _likely_typos(records: Collection[Record]) -> Iterator[str]:
    """A label that occurs once, and is a letter or so away from a commoner one."""
    counts = Counter(record.label for record in records)
    common = [label for label, count in counts.most_common(200) if count > 1]
    for record in islice((record for record in records if counts[record.label] == 1), 200):
        label = record.label
        if not re.search(r"\d", label) and (near := get_close_matches(label, common, 1, 0.8)):
            yield f"{record.place}: {label!r} is a class of one image. Did you mean {near[0]!r}?"


def _near_duplicates(records: Sequence[Record], notices: list[str]) -> Iterator[str]:
    """Two spellings are a slip. Two that may well be meant, A and a or 007 and 7, get a notice."""
    first: dict[str, Record] = {}
    spellings: dict[str, Record] = {}
    for record in records:
        first.setdefault(record.label, record)
    for label, record in first.items():
        number = re.fullmatch(r"0*([0-9]+?)(?:[.,]0+)?", label[:50])
        other = spellings.setdefault(number[1] if number else loosely(label), record)
        if other is record:
            continue
        pair = f"{record.place}: the label {label!r} is much like {other.label!r} in {other.place}"
        if number or len(label) == 1:
            notices.append(f"{pair}; they count as two classes.")
        else:
            yield f"{pair}; spell them the same"
