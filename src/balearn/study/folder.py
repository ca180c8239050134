"""Where things are in a study folder. Every stored path is relative, so the folder can move."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from balearn.base.errors import DamagedFileError, InputError
from balearn.base.locks import try_lock
from balearn.base.storage import read_json, write_json
from balearn.study.plan import stored
from balearn.study.plan.file_names import key_of, split_name
from balearn.study.plan.jobs import BaseJob, Plan


def log_of(job: str) -> str:
    return f"logs/{job}.log"


def benchmark_of(job: str) -> str:
    return f"logs/benchmarks/{job}.tsv"


@dataclass(frozen=True)
class StudyFolder:
    root: Path

    @property
    def plan_file(self) -> Path:
        return self.root / "work/plan.json"

    @property
    def defaults_file(self) -> Path:
        return self.root / "work/defaults.json"

    @property
    def orders(self) -> stored.Orders:
        return stored.Orders(self.root / "work/orders")

    @property
    def run_lock(self) -> Path:
        return self.root / "work/locks/run"

    def lock(self, job: BaseJob) -> Path:
        return self.root / "work/locks" / key_of(job.line)

    def checkpoints(self, job: BaseJob) -> Path:
        # No rule declares these: Snakemake deletes the outputs of a job that fails.
        return self.root / "work/checkpoints" / job.line

    def kept(self, job: BaseJob) -> Path:
        return self.root / "kept" / job.line

    def progress(self, job: BaseJob) -> Path:
        return self.root / "work/progress" / f"{job.id}.json"

    def is_finished(self, job: BaseJob) -> bool:
        return (self.root / job.output).exists()

    def stored_defaults(self) -> dict[str, Any] | None:
        """The defaults that the folder began with, of which the plan has a second copy."""
        with suppress(FileNotFoundError, DamagedFileError):
            return read_json(self.defaults_file)
        with suppress(FileNotFoundError, DamagedFileError, KeyError):
            return read_json(self.plan_file)["defaults"]
        return None

    def read_plan(self) -> Plan:
        if not self.plan_file.is_file():
            raise InputError(f"{self.root} is not a study folder: it has no work/plan.json")
        try:
            return stored.read_plan(self.plan_file)
        except DamagedFileError as error:
            advice = "run the study again, which writes it anew and keeps finished work"
            raise DamagedFileError(f"{self.plan_file} is damaged: {advice}") from error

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
        """Make `plan` the folder's current one. Call it with the folder claimed.

        Each step is atomic and can be repeated, so after a kill the next call finishes the work.
        """
        write_json(self.defaults_file, plan.defaults)
        write_json(self.plan_file, record := stored.to_record(plan))
        self.orders.issue(record)
        for path, wanted in list(self.files_of(plan)):
            if not wanted.exists():
                path.rename(wanted)

    def files_of(self, plan: Plan) -> Iterator[tuple[Path, Path]]:
        """Each file or folder of the plan's jobs: where it is, and where the plan expects it."""
        names = {key_of(name): name for job in plan.jobs.values() for name in (job.id, job.line)}
        for pattern in ("work/*/*", "kept/*", "logs/*", "logs/benchmarks/*"):
            for path in self.root.glob(pattern):
                if (parts := split_name(path.name)) and parts[1] in names:
                    yield path, path.with_name(names[parts[1]] + parts[2])
