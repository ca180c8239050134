"""Finding code by its `module:attribute` name, for our own methods and a user's alike."""

import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from balearn.base.errors import InputError

_TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d]\w*")


def is_target(name: str) -> bool:
    return _TARGET.fullmatch(name) is not None


def load(target: str) -> Any:
    module, attribute = target.split(":")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load {target}: {error}") from error


def search_in(folder: Path | str) -> None:
    """Let `load` find modules that lie beside the study file."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
