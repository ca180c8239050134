"""Rows of arrays, kept in the user's cache under a hash of what they were made from."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from balearn.base.arrays import read_arrays, write_arrays
from balearn.base.cache import cache_folder
from balearn.base.errors import DamagedFileError
from balearn.base.scratch import clear_abandoned
from balearn.base.seeds import digest

SHARD = 128  # rows that are computed and stored together


class ArrayCache:
    """Rows are added a shard at a time, so an interrupted call keeps what it has done."""

    def __init__(self, kind: Any) -> None:
        """Only rows of one `kind`, which is any JSON value, are ever mixed."""
        self.folder = cache_folder() / "arrays" / digest(kind, 20)

    def find(self, keys: Sequence[str]) -> Iterator[tuple[list[int], dict[str, np.ndarray]]]:
        """For the keys that are kept, shard by shard: their positions in `keys`, and their rows."""
        wanted = defaultdict(list)
        for position, key in enumerate(keys):
            if key in self._places:
                path, row = self._places[key]
                wanted[path].append((position, row))
        for path, pairs in wanted.items():
            positions, rows = map(list, zip(*pairs, strict=True))
            try:
                _, arrays = read_arrays(path)
            except (DamagedFileError, OSError):
                _discard(path)
            else:
                yield positions, {name: array[rows] for name, array in arrays.items()}

    def add(self, keys: Sequence[str], arrays: Mapping[str, np.ndarray]) -> None:
        path = self.folder / f"{digest(keys, 20)}.safetensors"
        try:
            write_arrays(path, {"hashes": keys}, arrays)
        except OSError as error:
            warnings.warn(
                f"cannot write to the cache in {cache_folder()} ({error.strerror}), so work will "
                "be done again: set BALEARN_CACHE to another folder",
                stacklevel=1,
            )
        else:
            self._places.update({key: (path, row) for row, key in enumerate(keys)})

    @cached_property
    def _places(self) -> dict[str, tuple[Path, int]]:
        """From the headers alone, since the cache may hold far more than is wanted."""
        clear_abandoned(self.folder)
        places = {}
        for path in sorted(self.folder.glob("*.safetensors")):
            try:
                with safe_open(path, framework="numpy") as file:
                    keys = json.loads(file.metadata()["balearn"])["hashes"]
            except (SafetensorError, OSError, KeyError, TypeError, ValueError):
                _discard(path)
            else:
                places.update({key: (path, row) for row, key in enumerate(keys)})
        return places


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
