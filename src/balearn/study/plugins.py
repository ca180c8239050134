"""Finding code by its `module:attribute` name, for our own methods and a user's alike."""

import hashlib
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from balearn.study.errors import InputError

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


def fingerprint(target: str, folder: Path) -> str | None:
    """Check that a user's method exists without importing it, which could load torch.

    For a module beside the study file, return a hash of its source, so that editing it redoes its
    cells. An installed module has none: upgrades redo nothing.
    """
    module, attribute = target.split(":")
    base = folder.joinpath(*module.split("."))
    for source in (base.with_suffix(".py"), base / "__init__.py"):
        if source.is_file():
            code = source.read_bytes()
            if attribute.encode() not in code and b"import *" not in code:
                raise InputError(f"{source} does not define {attribute!r}")
            return hashlib.sha256(code).hexdigest()[:12]
    package = module.partition(".")[0]
    if package not in sys.modules and find_spec(package) is None:
        raise InputError(f"cannot find the module of {target}: put {module}.py in {folder}")
    return None
