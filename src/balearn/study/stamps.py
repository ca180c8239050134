"""Whether the results and the report show the study as it is now.

Each stage after training leaves a stamp. It says which state of the study the stage saw, and holds
a checksum of each file that it wrote.
"""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from balearn.base.errors import DamagedFileError
from balearn.base.seeds import digest
from balearn.base.storage import read_json, write_json
from balearn.study.folder import StudyFolder
from balearn.study.plan.jobs import Plan

STAGES = ("aggregate", "tables", "figures", "page")
FOLLOWERS = {"aggregate": STAGES[1:], "tables": ("page",), "figures": ("page",), "page": ()}
RESULT_FILES = (
    *(f"{name}.parquet" for name in ("results", "acquired", "reliability", "trials", "timing")),
    "study.json",
)
PAGE = "report.html"


def stamp_of(stage: str) -> str:
    return f"work/stamps/{stage}.json"


def state_of_jobs(folder: StudyFolder, plan: Plan) -> str:
    return digest([plan.key, [folder.is_finished(job) for job in plan.jobs.values()]])


def state_of_results(folder: StudyFolder) -> str:
    return digest(read_stamp(folder, "aggregate"))


def read_stamp(folder: StudyFolder, stage: str) -> dict[str, Any]:
    try:
        return read_json(folder.root / stamp_of(stage))
    except (FileNotFoundError, DamagedFileError):
        return {"state": None, "files": {}}


def write_stamp(folder: StudyFolder, stage: str, state: str, files: Iterable[str]) -> None:
    checksums = {name: _checksum(folder.root / name) for name in files}
    write_json(folder.root / stamp_of(stage), {"state": state, "files": checksums}, durable=False)


def remove_stamp(folder: StudyFolder, stage: str) -> None:
    (folder.root / stamp_of(stage)).unlink(missing_ok=True)


def changed_files(folder: StudyFolder, stage: str) -> Iterator[Path]:
    """The stage's files that are gone, or are no longer what it wrote."""
    for name, checksum in read_stamp(folder, stage)["files"].items():
        if not (path := folder.root / name).is_file() or _checksum(path) != checksum:
            yield path


def stale_stages(folder: StudyFolder, plan: Plan) -> set[str]:
    stale = set[str]()
    for stage in STAGES:
        now = state_of_jobs(folder, plan) if stage == "aggregate" else state_of_results(folder)
        if read_stamp(folder, stage)["state"] != now or any(changed_files(folder, stage)):
            stale.update([stage, *FOLLOWERS[stage]])
    return stale


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
