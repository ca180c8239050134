"""The two columns that balearn writes beside a label: the file's hash, and its place in a check.

Only cells of this very form count, so a user's own columns of these names change nothing.
"""

import hashlib
import re
from collections.abc import Callable
from typing import NamedTuple

from balearn.data.labels.rows import Row

# The prefix also keeps a spreadsheet from taking a hash for a number.
_CONTENT = re.compile(r"sha256:([0-9a-f]{32})")
_MARK = re.compile(
    r"draw ([0-9]{1,20})(?:-([0-9]{1,9}))?"
    r"(?:: row ([1-9][0-9]{0,8}) of ([0-9]{1,9})(?: copy ([0-9]{1,9}))?(?: seal ([0-9a-f]{4}))?)?"
)


class Draw(NamedTuple):
    """A random order of the rows. Of two, the greater is the later."""

    seed: int
    number: int = 0

    def __str__(self) -> str:
        return f"{self.seed}-{self.number}" if self.number else str(self.seed)


class Mark(NamedTuple):
    """Where an answer of a check stood when it was asked for."""

    draw: Draw
    place: int = 0  # in the draw, from 1
    rows: int = 0  # in the draw; 0 if the table does not say
    copy: int = 0  # which row of its content it was
    seal: str = ""  # of the model's guess, if there was one

    @classmethod
    def read(cls, cell: str) -> "Mark | None":
        if not (found := _MARK.fullmatch(cell.lower())):
            return None
        seed, number, place, rows, copy = map(int, found.groups("0")[:-1])
        return cls(Draw(seed, number), place, rows, copy, found[6] or "") if place <= rows else None

    def sealed(self, content: str, guess: str) -> "Mark":
        """With a record of the guess that does not give it away to whoever answers."""
        return self._replace(seal=hashlib.sha256(f"{content} {guess}".encode()).hexdigest()[:4])


def content_cell(content: str) -> str:
    return f"sha256:{content}"


def check_cell(mark: Mark | None) -> str:
    if mark is None:
        return ""
    place = f": row {mark.place} of {mark.rows}" * bool(mark.rows)
    copy, seal = f" copy {mark.copy}" * bool(mark.copy), f" seal {mark.seal}" * bool(mark.seal)
    return f"draw {mark.draw}{place}{copy}{seal}"


def marks_reader(header: Row) -> Callable[[Row], tuple[str, Mark | None]]:
    """From a row to its hash, or "", and its mark."""
    content, check = (next(iter(header.named([name])), None) for name in ("content", "check"))

    def read(row: Row) -> tuple[str, Mark | None]:
        hashed = _CONTENT.fullmatch(row.cell(content).lower())
        return hashed[1] if hashed else "", Mark.read(row.cell(check))

    return read
