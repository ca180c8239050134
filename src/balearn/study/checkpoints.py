"""Committing a job one step at a time, and finding the furthest point it can go on from.

A step is what was planned, such as a round's size and hyperparameters. A checkpoint holds the
whole history up to a step, so it serves any plan that begins with the same steps.
"""

from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

from balearn.base.arrays import Arrays, read_arrays, write_arrays
from balearn.base.errors import DamagedFileError
from balearn.base.seeds import digest
from balearn.base.storage import remove_partial_files

History = list[dict[str, Any]]


def most_steps(folder: Path) -> int:
    """The longest history in `folder`, going by the files' names alone."""
    return max((int(path.name[:6]) for path in folder.glob("[0-9]*-*.safetensors")), default=0)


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
                record, arrays = read_arrays(path)
            except DamagedFileError:
                path.replace(path.with_suffix(".damaged"))
                self.notify(f"checkpoint {path.name} is damaged; going on from the last good state")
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
        length = len(history)
        record = {"about": self.about, "steps": self.steps[:length], "history": history}
        write_arrays(self._path(length), record, arrays or {})
        # The one before stays, in case this one is ever damaged.
        for old in range(max(length - 3, 1), length - 1):
            self._path(old).unlink(missing_ok=True)

    def _path(self, length: int) -> Path:
        return self.folder / f"{length:06}-{digest(self.steps[:length])}.safetensors"
