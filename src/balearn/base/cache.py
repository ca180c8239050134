"""The user's cache folder, which holds only what can be made again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if folder := os.environ.get("BALEARN_CACHE"):
        return Path(folder).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "balearn"
