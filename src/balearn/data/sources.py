"""From an entry of `datasets` to what planning needs to know, without loading the images."""

import os
from collections import Counter
from difflib import get_close_matches
from pathlib import Path

from balearn.data import defaults
from balearn.data.collection import Collection
from balearn.data.folders import from_folder
from balearn.data.wording import printable
from balearn.study.datasets import BUILT_IN, DatasetInfo
from balearn.study.errors import InputError, unknown_name
from balearn.study.seeds import digest


def describe(
    entry: str, base: Path, *, image_size: int | None = None, max_side: int = 64
) -> DatasetInfo:
    """Describe a built-in dataset, or the folder, table or .npz at a path relative to `base`.

    Images are stored at `image_size` if it is given, and otherwise at no more than `max_side`.
    """
    if entry in BUILT_IN:
        return _describe_built_in(entry, image_size, max_side)
    path = _locate(entry, base)
    collection = collect(path)
    size = defaults.stored_size(collection.sizes, image_size, max_side)
    shape = (1 if collection.grey else 3, *size)
    train_counts, test_counts = map(collection.counts, (collection.train, collection.test))
    initial, validation = defaults.split_sizes(train_counts)
    return DatasetInfo(
        name=printable(path.name if path.is_dir() else path.stem),
        source=str(path),
        fingerprint=collection.fingerprint(shape),
        shape=shape,
        classes=collection.classes,
        train_counts=train_counts,
        test_counts=test_counts,
        photographs=not collection.grey,
        trunk="small",
        initial=initial,
        validation=validation,
        thresholds=defaults.thresholds(test_counts),
    )


def collect(path: Path) -> Collection:
    if path.is_dir():
        return from_folder(path)
    raise InputError(f"{path} is not a folder")


def _describe_built_in(name: str, image_size: int | None, max_side: int) -> DatasetInfo:
    fields = BUILT_IN[name]._asdict()
    del fields["loader"]
    channels, height, width = fields.pop("shape")
    shape = (channels, *defaults.stored_size(Counter([(height, width)]), image_size, max_side))
    return DatasetInfo(
        name=name, source=name, fingerprint=digest([name, shape]), shape=shape, **fields
    )


def _locate(entry: str, base: Path) -> Path:
    if not entry.strip():
        raise InputError("a dataset's name is empty")
    # Links are not resolved: a dataset goes by the name that the user gave it.
    path = (base / os.path.expanduser(entry)).absolute()  # noqa: PTH111 (which raises on ~typo)
    if os.path.exists(path):  # noqa: PTH110 (which raises on a name that is too long)
        return path.resolve() if path.name == ".." else path
    if "/" not in entry and not path.suffix:
        raise InputError(f"{unknown_name('dataset', entry, BUILT_IN)} ({path} does not exist)")
    beside = [each.name for each in path.parent.glob("*")]
    nearest = get_close_matches(path.name, beside, n=1)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"the dataset {path} does not exist{hint}")
