"""Telling one version of a user's method from another, without importing it."""

import hashlib
import sys
from importlib.util import find_spec
from pathlib import Path

from balearn.base.errors import InputError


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
