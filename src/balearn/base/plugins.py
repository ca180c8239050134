"""Finding code by its `module:attribute` name, for our own methods and a user's alike."""

import ast
import inspect
import pkgutil
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from balearn.base.errors import InputError

# Callables that were passed in Python, under the names that stand for them in the settings.
Code = Mapping[str, Any]

_TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d]\w*")


def is_target(name: str) -> bool:
    return _TARGET.fullmatch(name) is not None


def load(target: str, code: Code | None = None) -> Any:
    if code and target in code:
        return code[target]
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load {target}: {error}") from error


def search_in(folder: Path | str) -> None:
    """Let `load` find modules that lie beside the study file."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def has_parameter(target: str, name: str, folder: Path, code: Code) -> bool:
    """Whether a user's function has a parameter of this name. Nothing is imported."""
    if target in code:
        return name in inspect.signature(code[target]).parameters
    module, _, attribute = target.partition(":")
    source = folder.joinpath(*module.split(".")).with_suffix(".py")
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.parse(source.read_bytes()).body:
            if isinstance(node, ast.FunctionDef) and node.name == attribute:
                return name in (each.arg for each in (*node.args.args, *node.args.kwonlyargs))
    return False


def name_callables(value: Any, code: dict[str, Any]) -> Any:
    """`value` with a name in place of each callable in it. The callables are added to `code`."""
    if isinstance(value, Mapping):
        return {key: name_callables(item, code) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [name_callables(item, code) for item in value]
    if not callable(value):
        return value
    module = getattr(value, "__module__", None) or "python"
    name = re.sub(r"\W", "", getattr(value, "__name__", type(value).__name__))
    target = f"{module}:{name}"
    target = target if is_target(target) else "python:callable"
    while code.setdefault(target, value) is not value:  # two lambdas have one name
        target += "_"
    return target


def with_callables(options: Mapping[str, Any], code: Code) -> dict[str, Any]:
    """Undo `name_callables`, for the options that a user's method is given."""
    return {k: code.get(v, v) if isinstance(v, str) else v for k, v in options.items()}
