"""A check: the user's answers on a random sample of the table's rows, which no model trains on.

A *draw* puts the rows in a random order, by a hash of their files' content, and the sample is the
start of that order. Each answer has a *mark*: its place in the draw, and how many rows there were.
So the folder and the answers alone show what has happened since. A row that was passed over or
added leaves a gap, and one that was labelled or deleted leaves its place empty.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from balearn.data.labels.cells import SKIP
from balearn.data.labels.marks import Draw, Mark
from balearn.labelling.accuracy import Sample

# Past either, a fresh check says more than a longer one: a share of the open rows, and labels.
_MOST_GONE, _MOST_LEARNT = 0.05, 10


class Row(NamedTuple):
    content: str  # a file's hash
    copy: int  # how many other files of that content come before it


def draw_order(files: Mapping[str, int], draw: Draw) -> list[Row]:
    """`files` says how many there are of each content."""

    start = f"{draw} "

    def key(row: Row) -> bytes:
        text = start + (f"{row.content} {row.copy}" if row.copy else row.content)
        return hashlib.sha256(text.encode()).digest()

    return sorted((Row(c, copy) for c, count in files.items() for copy in range(count)), key=key)


@dataclass(frozen=True)
class Check:
    """Files go by their content."""

    files: Mapping[str, int]  # how many there are of each
    taught: Collection[str]  # labelled or skipped outside the check
    given: Mapping[str, tuple[str, Mark]]  # a class or `skip`, all of one draw
    seed: int = 0
    # The contents that have the same pixels as one, itself included. They share its answer.
    alike: Callable[[str], Iterable[str]] = lambda content: [content]
    order_of: Callable[[Mapping[str, int], Draw], Sequence[Row]] = draw_order
    after: Draw | None = None  # the draw that it takes the place of

    @cached_property
    def draw(self) -> Draw:
        """A new one differs from all before it, whose order the user has begun to see."""
        if self.given:
            return next(iter(self.given.values()))[1].draw
        seed, number = self.after or (self.seed, -1)
        return Draw(max(seed, self.seed), max(len(self.taught), number + 1))

    @cached_property
    def answers(self) -> dict[str, str]:
        return {copy: label for c, (label, _) in self.given.items() for copy in self.alike(c)}

    @cached_property
    def rows(self) -> list[Row]:
        """Those that are not trained on, in the order of the draw."""
        order, answers = self.order_of(self.files, self.draw), self.answers
        return [row for row in order if row.content in answers or row.content not in self.taught]

    @cached_property
    def sample(self) -> Sample:
        position = {row: n for n, row in enumerate(self.rows) if row.content in self.given}
        marked = defaultdict[int, list[tuple[int, int]]](list)  # by the rows that there were then
        for content, (_, mark) in self.given.items():
            if (found := position.get(Row(content, mark.copy))) is not None:
                marked[mark.rows].append((found, mark.place))
        last = max((found for pairs in marked.values() for found, _ in pairs), default=-1)
        lost_before, population = np.zeros(last + 1, int), 0
        for rows, pairs in sorted(marked.items()):
            if not rows:  # its mark does not say, so any label may have come after it
                population = sum(self.files.values())
                continue
            positions, then = np.array(sorted(pairs)).T
            now = positions + 1 + lost_before.cumsum()[positions]
            lost = (np.diff(then, prepend=0) - np.diff(now, prepend=0)).clip(0)
            lost_before[positions] += lost
            # Where files were added, the sample has grown by about as much as the population.
            population = max(population, math.ceil(rows * (now[-1] + lost.sum()) / then[-1]))
        lost = np.repeat(np.arange(last + 1), lost_before) + np.arange(lost_before.sum())
        labels = np.array([self.answers.get(row.content, "") for row in self.rows], object)
        population = max(population, len(labels) + len(lost))
        is_open = labels == ""
        return Sample(is_open, ~is_open & (labels != SKIP), lost, population, last + 1 + len(lost))

    @property
    def is_dated(self) -> bool:
        """Whether its marks say what the table was like at the draw. Those of 0.2.0 do not."""
        return all(mark.rows for _, mark in self.given.values())

    @property
    def learnt(self) -> int:
        """About how many labels have come since the draw."""
        changed = abs(len(self.taught) - self.draw.number)
        return min(changed, self.sample.gone) if self.is_dated else 0

    @cached_property
    def going_on(self) -> "Check":
        """Itself, or a fresh one if the table has changed too much, or the seed is higher."""
        if not self.given:
            return self
        is_outdated = self.sample.gone > _MOST_GONE * self.sample.is_open.sum()
        if not is_outdated and self.learnt <= _MOST_LEARNT and self.seed <= self.draw.seed:
            return self
        taught = {*self.taught, *self.answers}
        return Check(self.files, taught, {}, self.seed, self.alike, self.order_of, self.draw)

    def upcoming(self, count: int) -> dict[str, Mark]:
        """The next files to ask for, gaps first, with the marks for their answers."""
        asked, seen, sample = dict[str, Mark](), set[str](), self.sample
        rows_before = sample.lost - np.arange(len(sample.lost))
        for position in np.flatnonzero(sample.is_open).tolist():
            if len(asked) == count:
                break
            if (row := self.rows[position]).content not in seen:
                seen.update(self.alike(row.content))
                place = position + 1 + int((rows_before <= position).sum())
                asked[row.content] = Mark(self.draw, place, sample.population, row.copy)
        return asked
