"""Turning a caller's Python objects into settings that another process can read."""

import ast
import inspect
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from balearn.base.errors import InputError
from balearn.base.plugins import is_target

_ADVICE = (
    "Jobs run in other processes, which must import it: define it at the top level of a .py "
    "file, and import it from there."
)


def as_settings(value: Any) -> Any:
    """`value`, with each callable as `module:attribute`, and paths and arrays as plain values."""
    if isinstance(value, Mapping):
        return {key: as_settings(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_settings(each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        return target_of(value)
    return value.tolist() if hasattr(value, "tolist") else value


def target_of(method: Any) -> str:
    name = getattr(method, "__qualname__", None)
    module = sys.modules.get(getattr(method, "__module__", ""))
    if name is None or getattr(module, name, None) is not method:
        raise InputError(
            f"{name or repr(method)[:80]} is not a module's function or class. {_ADVICE}"
        )
    if not (file := getattr(module, "__file__", None)) or not Path(file).is_file():
        raise InputError(f"{name} is defined in a notebook or at a prompt. {_ADVICE}")
    if method.__module__ != "__main__":
        return f"{method.__module__}:{name}"
    _check_importable(Path(file), method)
    spec = getattr(module, "__spec__", None)  # of `python -m`
    if not is_target(
        target := f"{spec.name if spec else Path(file).stem}:{name}"
    ) or not file.endswith(".py"):
        raise InputError(
            f"jobs cannot import {name} from {file}: give the script a name of letters, digits "
            "and underscores, ending in .py"
        )
    return target


def _check_importable(script: Path, method: Any) -> None:
    """Importing the script must define `method`, and must not start the study again."""
    guards = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in ast.parse(script.read_bytes()).body
        if isinstance(node, ast.If)
        and ast.unparse(node.test) in ("__name__ == '__main__'", "'__main__' == __name__")
    ]
    running = [
        frame.lineno
        for frame in inspect.stack(0)
        if frame.function == "<module>" and frame.frame.f_globals["__name__"] == "__main__"
    ]
    if not guards or not all(any(line in guard for guard in guards) for line in running):
        raise InputError(
            f"jobs import {script.name} to find {method.__qualname__}, which would start the study "
            'again: put the call of balearn.run under `if __name__ == "__main__":`'
        )
    if any(inspect.getsourcelines(method)[1] in guard for guard in guards):
        raise InputError(
            f"jobs import {script.name} to find {method.__qualname__}: define it outside "
            '`if __name__ == "__main__":`'
        )
