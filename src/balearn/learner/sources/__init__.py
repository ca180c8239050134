"""The forms in which a Learner takes its images: arrays, a `Dataset`, files or a folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset, IterableDataset

from balearn.base.errors import InputError
from balearn.learner.sources.files import FileSource
from balearn.learner.sources.memory import ArraySource, DatasetSource
from balearn.learner.sources.source import Source


def open_source(name: str, given: Any) -> Source:
    """`name` is the argument's, for messages."""
    if isinstance(given, str | os.PathLike):
        return FileSource.of_folder(name, Path(given).expanduser())
    if hasattr(given, "toarray"):
        raise InputError(f"{name} is a sparse matrix: pass {name}.toarray()")
    sized = hasattr(given, "__len__") and hasattr(given, "__getitem__")
    if not sized or isinstance(given, Mapping | IterableDataset) or getattr(given, "ndim", 1) == 0:
        raise InputError(
            f"{name} should be an array of images or features, a Dataset with a length, a list of "
            f"images or files, or a folder, not {type(given).__name__}"
        )
    if len(given) == 0:
        raise InputError(f"{name} is empty")
    if hasattr(given, "__array__") and not isinstance(given, Dataset):
        if np.ndim(given) > 1:
            return ArraySource(name, given)
        given = list(given)  # a column of paths, or of images of several sizes
    if isinstance(given, list | tuple) and isinstance(given[0], str | os.PathLike):
        return FileSource.of_files(name, given)
    return DatasetSource(name, given)
