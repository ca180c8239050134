"""Errors that are shown to a person as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause."""


class MissingLibraryError(InputError):
    """A library that the work needs is not installed, or cannot be imported."""


class DamagedFileError(Exception):
    """A stored file is not what was written."""


class DivergedError(ArithmeticError):
    """Training reached a loss that is not finite."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """A message for a misspelt name, with the nearest known one."""
    names = sorted(known)
    if nearest := get_close_matches(name.lower(), names, n=1, cutoff=0.5):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; choose from: {', '.join(names) or 'there are none'}"
