"""Committing a job one step at a time, and finding the furthest point it can go on from.

A step is what was planned, such as a round's size and hyperparameters. A checkpoint holds the
whole history up to a step, so it serves any plan that begins with the same steps.
"""

import json
import zlib
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from balearn.study.errors import DamagedFileError
from balearn.study.seeds import digest
from balearn.study.storage import FORMAT_VERSION, atomic_path, check_format, remove_partial_files

History = list[dict[str, Any]]
Arrays = Mapping[str, np.ndarray]


class Checkpoints:
    def __init__(
        self, folder: Path, steps: Sequence[Any], about: Any, notify: Callable[[str], None]
    ) -> None:
        self.folder, self.about, self.notify = folder, about, notify
        self.steps = [digest(step) for step in steps]

    def restore(self, fresh_starts: Container[int] = ()) -> tuple[History, Arrays]:
        """The longest usable history, with its arrays.

        `fresh_starts` are steps that need no arrays, so a longer history can be cut back to them.
        """
        remove_partial_files(self.folder)
        best: tuple[History, Arrays] = [], {}
        for path in sorted(self.folder.glob("*.safetensors")):
            try:
                record, arrays = _read(path)
            except DamagedFileError as error:
                path.replace(path.with_suffix(".damaged"))
                self.notify(f"{error}; going on from the last good state")
                continue
            stored, length = record["steps"], 0
            while (
                length < min(len(stored), len(self.steps)) and stored[length] == self.steps[length]
            ):
                length += 1
            if length < len(stored):
                arrays = {}
                while 0 < length < len(self.steps) and length not in fresh_starts:
                    length -= 1
            if length > len(best[0]):
                best = record["history"][:length], arrays
        return best

    def commit(self, history: History, arrays: Arrays | None = None) -> None:
        arrays, length = arrays or {}, len(history)
        record = {"format": FORMAT_VERSION, "about": self.about, "steps": self.steps[:length]}
        text = json.dumps(record | {"history": history})
        metadata = {"balearn": text, "crc32": _checksum(text, arrays)}
        with atomic_path(self._path(length)) as scratch:
            scratch.write_bytes(save(dict(arrays), metadata))
        # The one before stays, in case this one is ever damaged.
        for old in range(max(length - 3, 1), length - 1):
            self._path(old).unlink(missing_ok=True)

    def _path(self, length: int) -> Path:
        return self.folder / f"{length:06}-{digest(self.steps[:length])}.safetensors"


def _checksum(text: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.tobytes(), checksum)
    return str(checksum)


def _read(path: Path) -> tuple[dict[str, Any], Arrays]:
    try:
        with safe_open(path, framework="numpy") as file:
            metadata, names = file.metadata(), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        intact = metadata["crc32"] == _checksum(metadata["balearn"], arrays)
    except (SafetensorError, KeyError, TypeError, ValueError):
        intact = False
    if not intact:
        raise DamagedFileError(f"checkpoint {path.name} is damaged")
    record = json.loads(metadata["balearn"])
    check_format(record, path)
    return record, arrays
