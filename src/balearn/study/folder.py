"""Where things are in a study folder. Every stored path is relative, so the folder can move."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from balearn.base.errors import DamagedFileError, InputError
from balearn.base.locks import try_lock
from balearn.base.storage import read_json, write_json
from balearn.study.plan.jobs import BaseJob, Plan

STAGES = ("aggregate", "tables", "figures", "page")


def log_of(job: str) -> str:
    return f"logs/{job}.log"


def stamp_of(stage: str, plan: Plan) -> str:
    """A file which says that this stage's outputs show this plan."""
    return f"work/stamps/{stage}-{plan.key}"


@dataclass(frozen=True)
class StudyFolder:
    root: Path

    @property
    def plan_file(self) -> Path:
        return self.root / "work/plan.json"

    @property
    def run_lock(self) -> Path:
        return self.root / "work/locks/run"

    def lock(self, job: BaseJob) -> Path:
        return self.root / "work/locks" / job.line

    def checkpoints(self, job: BaseJob) -> Path:
        # No rule declares these: Snakemake deletes a job's outputs before it runs.
        return self.root / "work/checkpoints" / job.line

    def progress(self, job: BaseJob) -> Path:
        return self.root / "work/progress" / f"{job.id}.json"

    def stored_defaults(self) -> dict[str, Any]:
        path = self.root / "work/defaults.json"
        try:
            return read_json(path)
        except (FileNotFoundError, DamagedFileError):
            return self.read_plan().defaults if self.plan_file.exists() else {}

    def read_plan(self) -> Plan:
        if not self.plan_file.is_file():
            raise InputError(f"{self.root} is not a study folder: it has no work/plan.json")
        return Plan.model_validate(read_json(self.plan_file))

    def claim(self) -> IO[str]:
        """Become the folder's only run, for as long as the result stays open."""
        # A moment's patience: `balearn status` takes the lock to see whether it is free.
        if (lock := try_lock(self.run_lock, patience=1)) is None:
            raise InputError(
                f"another run is using {self.root} ({self.run_lock.read_text().strip()}). "
                "Wait for it, stop it, or choose another folder with --out."
            )
        lock.truncate(0)
        print(f"process {os.getpid()} on {socket.gethostname()}", file=lock, flush=True)
        return lock

    def adopt(self, plan: Plan) -> None:
        """Make `plan` the folder's current one. Call it with the folder claimed."""
        write_json(self.root / "work/defaults.json", plan.defaults)
        write_json(self.plan_file, plan.model_dump(mode="json"))
        self.clear_stamps(keep=plan)

    def clear_stamps(self, keep: Plan | None = None) -> None:
        for stamp in self.root.glob("work/stamps/*"):
            if keep is None or not stamp.name.endswith(keep.key):
                stamp.unlink()
