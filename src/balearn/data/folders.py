"""Datasets of image files, labelled by the folders they lie in or by a table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from balearn.base.errors import InputError
from balearn.base.wording import counted, printable, some_of
from balearn.data.collection import SPLIT_NAMES, Collection, Item, arrange, loosely
from balearn.data.images.decoding import decode
from balearn.data.images.files import composed, list_images
from balearn.data.scan import scan

Entry = tuple[str, str, str]  # relative path, label, split
LISTED_FILES = 100


def from_folder(folder: Path) -> Collection:
    names = list_images(folder)
    if not names:
        raise InputError(f"{folder} holds no images (JPEG, PNG, WebP, TIFF or BMP)")
    folders = [name.split("/")[:-1] for name in names]
    # Unpacked archives often have a folder or two around everything.
    wrapping = len(os.path.commonprefix([parts for parts in folders if parts]))  # noqa: RUF071
    wrapping = min(wrapping, max(map(len, folders)) - 1)
    folders = [parts[wrapping:] for parts in folders]
    has_splits = _has_splits(folders)
    entries, loose = [], []
    for name, parts in zip(names, folders, strict=True):
        split = _split_of(parts[0]) if has_splits and parts else "train"
        below = parts[1:] if has_splits else parts
        if split and below:
            entries.append((name, composed(printable(below[0])), split))
        else:
            loose.append(name)
    if not entries:
        raise InputError(
            f"{folder} has no class folders: put images in <class>/, or in train/<class>/ and "
            "test/<class>/, or name a CSV file of paths and labels instead"
        )
    _check_spelling(folder, entries)
    notices = []
    if not has_splits and _may_be_splits(folders):
        notices.append(
            "The top folders are taken for classes, though they hold the same folders. If they are "
            "splits, name them train and test."
        )
    if loose:
        notices.append(
            f"Left out {counted(len(loose), 'image')} in no class folder: {some_of(loose)}."
        )
    return from_files(folder, folder, entries, notices)


def _split_of(name: str) -> str | None:
    return SPLIT_NAMES.get(re.sub(r"^seg_|[ _-]?(set|data(set)?|images|split)$", "", name.lower()))


def _may_be_splits(folders: list[list[str]]) -> bool:
    """Whether a few top folders all hold the same several folders."""
    below = defaultdict(set)
    for top, *rest in filter(None, folders):
        below[top].add(rest[0] if rest else "")
    first, *others = below.values()
    return len(others) in (1, 2) and len(first) > 1 and all(other == first for other in others)


def _has_splits(folders: list[list[str]]) -> bool:
    """Whether the top folders are splits. `train` beside `bus` and `car` is a class."""
    tops = {_split_of(parts[0]) for parts in folders if parts}
    nested = {_split_of(parts[0]) for parts in folders if len(parts) > 1}
    return "train" in tops and (None not in tops or ("train" in nested and len(tops) > 2))


def _check_spelling(folder: Path, entries: Iterable[Entry]) -> None:
    """Refuse train/Cat with test/cat. Within one split, A beside a is two classes."""
    train = {label for _, label, split in entries if split == "train"}
    spelling = {loosely(label): label for label in sorted(train)}
    for name, label, _ in entries:
        if label not in train and (other := spelling.get(loosely(label))):
            raise InputError(
                f"{folder}: {printable(name)} is in the class {label!r}, which the training set "
                f"spells {other!r}; rename one of the folders"
            )


def from_files(source: Path, root: Path, entries: list[Entry], notices: list[str]) -> Collection:
    """Look at each file under `root`, leaving out those that cannot be read."""
    contents, sizes, grey, unreadable = scan(root, [name for name, _, _ in entries])
    items = [Item(*entry, contents[entry[0]]) for entry in entries if entry[0] in contents]
    if unreadable:
        notices.append(skipped_notice([f"{name} ({why})" for name, why in unreadable.items()]))
    classes, train, test = arrange(source, items, notices)
    return Collection(
        classes, train, test, sizes, grey, notices, lambda name, shape: decode(root / name, shape)
    )


def skipped_notice(files: list[str]) -> str:
    return f"Skipped {counted(len(files), 'unreadable image')}: {some_of(files, LISTED_FILES)}."
