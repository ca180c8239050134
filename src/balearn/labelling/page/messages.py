"""What the server and the model's process tell each other. Files go by their hashes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from balearn.data.images.levels import Scale
from balearn.data.labels.marks import Draw
from balearn.data.scan import Scan
from balearn.labelling.check import Row, draw_order
from balearn.labelling.page.annotations import Entry

Guesses = list[tuple[str, float]]  # the likeliest few classes and their probabilities, best first
LIKELIEST = 3
_DRAWS_KEPT = 2  # a check, and the fresh one that may follow it
PREDICTIONS, SUMMARY = "predictions.csv", "summary.txt"
MODEL, ONNX = "classifier.model", "classifier.onnx"


@dataclass(frozen=True)
class Taught:
    """The table. `version` counts the changes to it that a model would learn from."""

    version: int
    entries: Mapping[str, Entry]


@dataclass(frozen=True)
class FindDoubts:
    pass


@dataclass(frozen=True)
class Rescan:
    """A file is no longer where it was."""


@dataclass(frozen=True)
class Save:
    copies: bool
    max_error: float | None


@dataclass(frozen=True)
class Catalogue:
    paths: dict[str, str]  # of the readable files so far
    copies: Mapping[str, int]  # how many of those have each content
    scale: Scale | None
    files: int  # in the folder, copies included
    complete: bool

    @classmethod
    def of(cls, found: Scan, listed: int) -> "Catalogue":
        return cls.of_files(found.contents, found.scale, listed - len(found.unreadable))

    @classmethod
    def of_files(cls, contents: dict[str, str], scale: Scale | None, files: int) -> "Catalogue":
        paths = {content: path for path, content in reversed(contents.items())}
        return cls(paths, Counter(contents.values()), scale, files, len(contents) == files)

    def order(self, copies: Mapping[str, int], draw: Draw) -> list[Row]:
        """`draw_order`, which takes too long to do again for each label."""
        order = self._orders.get(draw) or draw_order(copies, draw)
        if len(self._orders) > _DRAWS_KEPT:
            self._orders.clear()
        return self._orders.setdefault(draw, order)

    @cached_property
    def _orders(self) -> dict[Draw, list[Row]]:
        return {}


@dataclass(frozen=True)
class Progress:
    read: int = 0  # files whose features are known
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Queue:
    """The files most worth a label, best first."""

    version: int = -1
    guesses: dict[str, Guesses] = field(default_factory=dict)  # empty lists without a model
    seconds: float = 0  # that it took


@dataclass(frozen=True)
class Layout:
    """The pictures that have been read, as rows. Files with the same pixels share one."""

    row_of: dict[str, int]
    files: list[list[str]]  # by row
    complete: bool


@dataclass(frozen=True)
class Outlook:
    """What the model makes of each row. `layout` and `points` are None if they are as before."""

    version: int
    layout: Layout | None
    points: np.ndarray | None  # whose products say how alike two rows are
    novelty: np.ndarray
    classes: tuple[str, ...]  # none without a model
    likeliest: np.ndarray  # [rows, up to LIKELIEST]: positions in `classes`
    probs: np.ndarray  # of those
    is_near_a_label: np.ndarray | None  # once there is a check

    def guesses(self, content: str) -> Guesses:
        if not self.layout or (row := self.layout.row_of.get(content)) is None:
            return []
        pairs = zip(self.likeliest[row], self.probs[row].tolist(), strict=True)
        return [(self.classes[position], probability) for position, probability in pairs]


@dataclass(frozen=True)
class Doubted:
    version: int = -1
    guesses: dict[str, str] = field(default_factory=dict)  # the most doubtful first


@dataclass(frozen=True)
class Saved:
    version: int = -1
    files: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failed:
    reason: str
