"""A table has two forms: tidy records for scripts, and blocks laid out for people."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from balearn.report.statistics import Estimate
from balearn.report.wording import interval


@dataclass(frozen=True)
class Entry:
    text: str
    detail: str = ""  # set smaller, or in brackets
    strong: bool = False


NOTHING = Entry("–")


@dataclass
class Block:
    dataset: str | None  # None if it spans the study
    title: str
    header: list[str]
    names: int  # how many leading columns hold words, not numbers
    rows: list[list[Entry]] = field(default_factory=list)
    folded: bool = False  # on the page, until the reader asks for it

    def add(self, *entries: Entry | str) -> None:
        self.rows.append([Entry(entry) if isinstance(entry, str) else entry for entry in entries])


@dataclass
class Table:
    name: str
    title: str
    note: str
    columns: list[str]
    records: list[tuple[Any, ...]] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    def record(self, *values: Any) -> None:
        assert len(values) == len(self.columns), self.name
        self.records.append(values)

    def block(self, dataset: str | None, title: str, header: list[str], names: int) -> Block:
        self.blocks.append(Block(dataset, title, header, names))
        return self.blocks[-1]

    @property
    def filled_blocks(self) -> list[Block]:
        return [block for block in self.blocks if block.rows]


def shown(value: Estimate, write: Callable[[float], str]) -> Entry:
    if not isfinite(value.mean):
        return NOTHING
    return Entry(write(value.mean), interval(value, write))


def spread(value: Estimate | None) -> tuple[float | None, ...]:
    """The mean and its interval's ends, for a record."""
    if value is None:
        return None, None, None
    return value.mean, *(value.interval or (None, None))


def with_interval(column: str) -> list[str]:
    return [column, f"{column}_low", f"{column}_high"]
