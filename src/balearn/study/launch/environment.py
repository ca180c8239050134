"""The variables that Snakemake and its jobs need, beyond the user's own."""

import getpass
import os
from pathlib import Path

from balearn.base.cache import cache_location

# conda solves a cluster's environment on the login node, and would take torch's CPU build unless
# told of a driver. CUDA 12 serves older cards and drivers than 13 does.
CONDA_CUDA = "12.9"


def job_variables(start: Path) -> dict[str, str]:
    """Jobs run in the study folder, where a path relative to `start` would mean something else."""
    variables = {}
    for name in ("BALEARN_DATA", "BALEARN_CACHE", "PYTHONPATH"):
        if paths := os.environ.get(name):
            anchored = (str(start / Path(path).expanduser()) for path in paths.split(os.pathsep))
            variables[name] = os.pathsep.join(anchored)
    try:
        getpass.getuser()
    except (KeyError, OSError):  # as under `docker run --user`; Snakemake and torch ask for a name
        variables["USER"] = str(os.getuid())
    return variables


def cache_variables(spare: Path) -> dict[str, str]:
    """Snakemake cannot start without a cache, so it gets `spare` if the usual one is read-only."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    wanted = usual.absolute() / "snakemake"
    nearest = next(path for path in (wanted, *wanted.parents) if os.path.exists(path))  # noqa: PTH110
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return {}
    # What is in the usual cache already must still be found.
    kept = {"BALEARN_CACHE": cache_location(), "HF_HOME": usual / "huggingface"}
    found = {name: str(path) for name, path in kept.items() if os.access(path, os.R_OK)}
    return {"XDG_CACHE_HOME": str(spare)} | {n: p for n, p in found.items() if n not in os.environ}
