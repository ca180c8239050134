"""Pieces of messages about many files."""

from collections.abc import Sequence


def some_of(items: Sequence[str], limit: int = 10, separator: str = "; ") -> str:
    """The first few items, and how many more there are."""
    more = [f"and {len(items) - limit:,} more"] if len(items) > limit else []
    return printable(separator.join([*items[:limit], *more]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(name: str) -> str:
    """A file name whose bytes are not UTF-8, made safe to print and to store."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
