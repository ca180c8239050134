"""The distinct pictures of a folder, as a learner's pool."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from balearn.data.near_copies import OF_FEATURES, OF_PIXELS, Frame, near_copy_groups, pixel_points
from balearn.labelling.likeness import Likeness
from balearn.learner.learner import Learner
from balearn.learner.pool import ImagePool
from balearn.learner.sources.files import FileSource
from balearn.learner.state import LearnerState
from balearn.models.inputs import Images


@dataclass(frozen=True)
class Pictures:
    """Its positions are rows: one for each distinct picture, in the order of their hashes.

    So file names, file formats and the order of a labels file change no model. After the folder's
    own rows may come those that a saved model remembers, which have no file.
    """

    pool: ImagePool
    rows: dict[str, int]  # by path
    contents: dict[str, str]  # each file's hash, by path
    remembered: Mapping[int, str] = field(default_factory=dict)  # a saved model's labels

    @classmethod
    def of(cls, source: FileSource, files: ImagePool) -> "Pictures":
        keys, first, rows = np.unique(files.keys, return_index=True, return_inverse=True)
        by_path = dict(zip(files.paths, rows.tolist(), strict=True))
        return cls(_distinct(files, first, keys.tolist()), by_path, source.contents())

    def remembering(self, saved: LearnerState) -> "Pictures":
        """With the model's labelled inputs, and the features of its sample of the old folder."""
        pool, memory = self.pool, saved.memory
        if memory is None or memory.inputs is None:
            return self
        keys = [*memory.keys] or [f"remembered {number}" for number in range(len(memory.inputs))]
        row_of = {key: row for row, key in enumerate(pool.keys)}
        absent = [number for number, key in enumerate(keys) if key not in row_of]
        row_of |= {keys[number]: row for row, number in enumerate(absent, len(pool))}
        parts = [pool.images.values.cpu().numpy(), memory.inputs[absent]]
        if memory.familiar and pool.preparation.frozen:
            parts.append(memory.familiar.features)
        values = np.concatenate(parts)
        added = len(values) - len(pool)
        assert pool.thumbnails is not None
        pool = replace(
            pool,
            images=pool.preparation.images(values, pool.images.device),
            pixels=None,
            keys=[*pool.keys, *(keys[number] for number in absent)],
            thumbnails=np.pad(pool.thumbnails, [(0, added), (0, 0), (0, 0), (0, 0)]),
        )
        labels = zip(keys, saved.labels.train.values(), strict=True)
        return replace(self, pool=pool, remembered={row_of[k]: str(label) for k, label in labels})

    @property
    def count(self) -> int:
        """Of the folder's own rows."""
        return len(self.pool.paths)

    @cached_property
    def path_of(self) -> dict[str, str]:
        """The first file of each content."""
        return {self.contents[path]: path for path in reversed(self.rows)}

    @cached_property
    def row_of(self) -> dict[str, int]:
        """By content."""
        return {content: self.rows[path] for content, path in self.path_of.items()}

    @cached_property
    def files(self) -> list[list[str]]:
        """The contents that have each row's pixels."""
        files: list[list[str]] = [[] for _ in range(self.count)]
        for content, row in self.row_of.items():
            files[row].append(content)
        return files

    @cached_property
    def copies(self) -> Counter[str]:
        """How many files have each content."""
        return Counter(self.contents[path] for path in self.rows)

    @cached_property
    def groups(self) -> np.ndarray:
        """Equal for near copies. Pixels show a burst, and a trunk's features another viewpoint."""
        assert self.pool.thumbnails is not None
        views = [(pixel_points(self.pool.thumbnails), OF_PIXELS)]
        if self.pool.preparation.frozen:
            features = self.pool.images.values.cpu().numpy()
            views.append((Frame.of(features).points(features), OF_FEATURES))
        return near_copy_groups(*views)

    def likeness(self, learner: Learner) -> Likeness:
        """By a pretrained trunk's features, or else by those that `learner` has learnt, if any."""
        is_learnt = not self.pool.preparation.frozen and learner.state.labels.can_train
        return Likeness(learner.features()) if is_learnt else self._given_likeness

    @cached_property
    def _given_likeness(self) -> Likeness:
        return Likeness(self.pool.images.values.cpu().numpy())


def _distinct(files: ImagePool, first: np.ndarray, keys: list[str]) -> ImagePool:
    """`first` is the first file of each picture."""
    positions, preparation = torch.from_numpy(first), files.preparation
    values = files.images.values.cpu()[positions].numpy()
    of_files = files.pixels

    def pixels() -> Images:
        assert of_files is not None
        images = of_files()
        return replace(images, values=images.values[positions])

    return replace(
        files,
        images=preparation.images(values, files.images.device),
        pixels=pixels if files.pixels else None,
        keys=keys,
        thumbnails=None if files.thumbnails is None else files.thumbnails[first],
        paths=[files.paths[position] for position in first],
    )
