"""Decoded images or features, kept in the user's cache by the content of each file."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from balearn.base.arrays import read_arrays, write_arrays
from balearn.base.cache import cache_folder
from balearn.base.errors import DamagedFileError
from balearn.base.seeds import digest


class ArrayCache:
    """Rows are added a shard at a time, so an interrupted call keeps what it has done."""

    def __init__(self, kind: Any) -> None:
        self.folder = cache_folder() / "arrays" / digest(kind, 20)

    def shards(
        self, wanted: Mapping[str, int]
    ) -> Iterator[tuple[list[int], dict[str, np.ndarray]]]:
        """For hashes in `wanted` that are kept: their positions there, and their rows."""
        for path in sorted(self.folder.glob("*.safetensors")):
            try:
                record, arrays = read_arrays(path)
            except (DamagedFileError, OSError):
                with suppress(OSError):
                    path.unlink()
                continue
            if rows := [row for row, name in enumerate(record["hashes"]) if name in wanted]:
                positions = [wanted[record["hashes"][row]] for row in rows]
                yield positions, {name: array[rows] for name, array in arrays.items()}

    def add(self, hashes: list[str], arrays: Mapping[str, np.ndarray]) -> None:
        with suppress(OSError):  # a read-only or full cache only costs time
            write_arrays(
                self.folder / f"{digest(hashes, 20)}.safetensors", {"hashes": hashes}, arrays
            )
