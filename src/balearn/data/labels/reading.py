"""Reading label files: tables of image paths and labels, or class folders."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

from balearn.base.errors import InputError
from balearn.base.wording import counted, some_of
from balearn.data.images.files import unread_format
from balearn.data.labels import classes
from balearn.data.labels.cells import SKIP, RegionsError, label_in
from balearn.data.labels.class_folders import read_class_folders
from balearn.data.labels.columns import Record, read_records
from balearn.data.labels.described import narrow_to_one_folder
from balearn.data.labels.marks import Mark
from balearn.data.labels.matching import Matcher
from balearn.data.labels.sheets import OVERRULE
from balearn.data.labels.spreadsheet import unguard


class Finder(Protocol):
    def __call__(self, text: str, table: Path) -> list[str]:
        """The images that the cell `text` of the file `table` may mean."""


@dataclass(frozen=True)
class Labels:
    labels: dict[str, str]  # to train on: by image, in the order of the files and their rows
    skipped: frozenset[str]
    places: dict[str, str]  # the file and row of each image that is labelled or skipped
    notices: tuple[str, ...]
    checked: dict[str, str] = field(default_factory=dict)  # a check's answers, skips included
    marks: dict[str, Mark] = field(default_factory=dict)  # of those

    @classmethod
    def of(cls, records: Collection[Record], notices: Iterable[str] = ()) -> "Labels":
        """Only the check of the latest draw is one. Earlier checks' answers are trained on.

        An image stays in the check even if another table labels it too.
        """
        draw = max((r.mark.draw for r in records if r.mark), default=None)
        marks = {r.path: r.mark for r in reversed([*records]) if r.mark and r.mark.draw == draw}
        taught, checked = dict[str, Record](), dict[str, Record]()
        for record in records:
            (checked if record.path in marks else taught).setdefault(record.path, record)
        return cls(
            labels={image: r.label for image, r in taught.items() if r.label != SKIP},
            skipped=frozenset(image for image, r in taught.items() if r.label == SKIP),
            places={image: r.place for image, r in (checked | taught).items()},
            notices=tuple(notices),
            checked={image: r.label for image, r in checked.items()},
            marks=marks,
        )


def read_labels(
    files: Iterable[Path],
    images: Sequence[str],
    *,
    root: Path | None = None,
    encoding: str | None = None,
    contents: Callable[[], Mapping[str, str]] | None = None,
) -> Labels:
    """Match the rows of `files` to `images`, which are paths relative to the folder `root`.

    An empty label means not yet done, and `skip` means never to be labelled. Rows that contradict
    each other or match no image are all reported in one InputError.

    `contents` gives each image's hash. With it, `files` may be class folders, a row that has a hash
    is matched by that alone, and rows whose image is gone are left out unless most are.
    """
    notices: list[str] = []
    matcher, copies = Matcher(images, root), contents and Copies(contents)
    records = read_matched(files, matcher.find, notices, encoding, copies=copies)
    distinct = {record.path: record for record in reversed(records)}
    notices += [*matcher.notices(), *classes.likely_typos(list(distinct.values())[::-1])]
    return Labels.of(records, notices)


class Copies:
    """The images by their hashes, which are only computed if a row has one."""

    def __init__(self, contents: Callable[[], Mapping[str, str]]) -> None:
        self._contents = contents

    def find(self, record: Record) -> list[str]:
        found = self._by_content.get(record.content, [])
        return [path] if (path := unguard(record.path)) in found else found[:1]

    @cached_property
    def _by_content(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path, content in self._contents().items():
            paths[content].append(path)
        return paths


def read_matched(
    files: Iterable[Path],
    find: Finder,
    notices: list[str],
    encoding: str | None = None,
    *,
    for_a_study: bool = False,
    copies: Copies | None = None,
) -> list[Record]:
    """The rows that have a label, checked, each with the path of the image that it means."""
    records, problems, stale, gone = [], list[str](), [], []
    for file in map(Path, files):
        if copies and file.is_dir():
            rows = read_class_folders(file, notices)
        else:
            exists = partial(_exists, find, file)
            rows = read_records(file, notices, encoding, exists, with_split=for_a_study)
        if rows and not any(record.label for record in rows):
            notices.append(f"{file} adds nothing: its label column is empty.")
        elif for_a_study and (empty := [row.path for row in rows if not row.label]):
            left_out = counted(len(empty), "row")
            notices.append(f"Left out {left_out} with an empty label: {some_of(empty, 5)}.")
        labelled = _labelled(rows, problems)
        matches = [
            copies.find(r)
            if copies and r.content
            else find(unguard(r.path), file) or find(r.path, file)
            for r in labelled
        ]
        matches = narrow_to_one_folder(file, labelled, matches, notices)
        is_mostly_right = 2 * sum(map(bool, matches)) > len(matches)
        for record, found in zip(labelled, matches, strict=True):
            if len(found) == 1:
                records.append(record._replace(path=found[0]))
            elif not found and record.label == SKIP:
                stale.append(record.place)  # the image was no good, and has been deleted
            elif not found and copies and record.content:
                replaced = bool(find(unguard(record.path), file))
                why = "is now another image, or was edited" if replaced else "is gone"
                gone.append(f"{record.place}: '{record.path}' {why}")
            elif not found and copies and is_mostly_right:
                gone.append(f"{record.place}: {_mismatch(record.path, found)}")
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
    if gone and not records:
        raise InputError(
            f"these labels were given to other images: {some_of(gone, 3)}. To label new images, "
            "run predict on the old ones with --save-model, and on the new ones with --model"
        )
    if gone:
        left_out = counted(len(gone), "label")
        notices.append(f"Left out {left_out} whose image is not here: {some_of(gone, 5)}.")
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
