"""What every source of images offers."""

import logging
import math
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from rich.console import Console
from rich.progress import Progress

from balearn.base.errors import InputError
from balearn.base.hardware import usable_memory_mb
from balearn.data.images.decoding import Shape
from balearn.data.images.levels import Scale
from balearn.learner.cache import SHARD
from balearn.learner.features import FeatureCache

Item = TypeVar("Item")
PROGRESS = logging.getLogger("balearn.progress")
_FIRST_SHARD = 16
_SECONDS_A_LINE = 10


@dataclass(frozen=True)
class Survey:
    sizes: Counter[tuple[int, int]]  # how many images have each height and width
    grey: bool
    scale: Scale | None = None  # None for 8-bit images
    values: Scale | None = None  # the least and the greatest, of images that are in memory


@dataclass(frozen=True)
class Loaded:
    values: np.ndarray  # uint8 [n, height, width, channels], or float32 features [n, width]
    keys: list[str]  # a hash of each picture
    thumbnails: np.ndarray | None = None  # if the values are a trunk's features


class Source(ABC):
    name: str  # of the argument that it came in
    item_shape: tuple[int, ...] = ()  # of the first item, channels first, where it is numbers
    columns: tuple[str, ...] = ()  # of a data frame
    is_float: bool = False
    obey_tags: bool = True  # see `open_picture`

    @property
    def is_features(self) -> bool:
        return len(self.item_shape) == 1

    def read_as(self, obey_tags: bool) -> None:
        """As the images that a model was taught on were read."""
        self.obey_tags = obey_tags

    @abstractmethod
    def survey(self) -> Survey: ...

    @abstractmethod
    def load(self, shape: Shape, scale: Scale | None, features: FeatureCache | None) -> Loaded:
        """The images as 8-bit pixels of `shape`, or else the features of those."""

    def as_given(self) -> np.ndarray:
        """float32 [n, width] or [n, height, width, channels], with no value changed."""
        raise InputError(f"{self.name} should be numbers, as the learner's own inputs were")

    def allocate(self, count: int, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
        needed = count * math.prod(shape) * dtype.itemsize / 2**20
        if needed > (memory := usable_memory_mb()):
            raise InputError(
                f"{self.name} needs {needed:,.0f} MB as {count:,} inputs of shape {list(shape)}, "
                f"and this machine has {memory:,}: give fewer images, or smaller ones"
            )
        return np.empty((count, *shape), dtype)


def shards(
    items: Sequence[Item], slow: bool = False, largest: int = SHARD
) -> Iterator[Sequence[Item]]:
    """With a progress bar on a terminal, and otherwise a line in the log every few seconds.

    `slow` items, such as those that go through a trunk, come in smaller shards at first.
    """
    bar, done, said = Progress(console=Console(stderr=True), transient=True), 0, -math.inf
    task = bar.add_task("Reading images", total=len(items))
    has_bar = bool(items) and sys.stderr.isatty() and not PROGRESS.disabled
    with bar if has_bar else nullcontext():
        while done < len(items):
            bar.update(task, completed=done)
            if not has_bar and time.monotonic() - said > _SECONDS_A_LINE:
                PROGRESS.info(f"Reading images: {done:,} of {len(items):,}")
                said = time.monotonic()
            size = min(largest, max(_FIRST_SHARD, done // 8)) if slow else SHARD
            yield items[done : (done := done + size)]
