"""A folder whose images are read a few at a time, so that a model can learn from the first."""

from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np

from balearn.base.errors import InputError
from balearn.data.images.decoding import Shape
from balearn.data.images.levels import Scale
from balearn.data.images.opening import OutOfMemoryError, UnreadableImageError
from balearn.learner.features import FeatureCache
from balearn.learner.sources.files import FileSource, Part
from balearn.learner.sources.source import Loaded


class GrowingSource(FileSource):
    """`load` gives what has been read so far, and `paths` are then those files."""

    largest_shard = 24  # the model can only answer between two

    def __init__(self, folder: Path, paths: list[str], first: Container[str]) -> None:
        """`first` are the hashes of the files to read before the rest."""
        super().__init__(folder.name, folder, paths)
        self.survey()
        self.all_contents = self.contents()
        ordered = sorted(self.all_contents.items(), key=lambda f: (f[1] not in first, f[1]))
        self._files = {content: path for path, content in ordered}
        self._parts: Iterator[Part] = iter(())
        self._so_far = Part.empty()

    @property
    def read(self) -> int:
        return len(self._so_far.rows)

    @property
    def complete(self) -> bool:
        return self.read + len(self._so_far.failed) == len(self._files)

    def read_more(self) -> None:
        self._so_far.add(next(self._parts))

    def load(self, shape: Shape, scale: Scale | None, features: FeatureCache | None) -> Loaded:
        if not self.read:
            self._parts = self.parts(self._files, shape, scale, features)
        while not self.read and not self.complete:
            self.read_more()
        rows, failed = self._so_far.rows, self._so_far.failed
        self.paths = [path for path, content in self.all_contents.items() if content in rows]
        self._leave_out({p: failed[c] for p, c in self.all_contents.items() if c in failed})
        return self._so_far.loaded([self.all_contents[path] for path in self.paths])

    def _decode(self, path: str, shape: Shape, scale: Scale | None, content: str) -> np.ndarray:
        try:
            return super()._decode(path, shape, scale, content)
        except (UnreadableImageError, OutOfMemoryError):
            raise
        except InputError:  # over minutes, a file may well change; that must not end the reading
            raise UnreadableImageError(self.folder / path, "it changed while being read") from None
