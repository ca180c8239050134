"""One run of a planned study: claim its folder, hand it to Snakemake, and follow it."""

import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from balearn.base.cache import cache_scratch
from balearn.base.errors import InputError
from balearn.base.locks import is_held
from balearn.base.storage import write_json
from balearn.study import stamps
from balearn.study.folder import StudyFolder, log_of
from balearn.study.launch import snakemake_process
from balearn.study.launch.devices import on_this_machine
from balearn.study.launch.handover import Handover
from balearn.study.launch.redo import discard
from balearn.study.launch.repair import refuse_foreign_files, take_over
from balearn.study.launch.selection import Names, select, wanted_jobs
from balearn.study.plan.jobs import Plan
from balearn.study.plan.stored import to_record
from balearn.study.status import JobStatus, StudyStatus, corrections


def study_folder(out: str | os.PathLike[str], study_file: str = "") -> StudyFolder:
    root = Path(out).expanduser().resolve()
    if root.exists() and not root.is_dir():
        raise InputError(f"the folder for results, {out}, is a file")
    if Path(study_file).expanduser().resolve() == root / "study.json":
        raise InputError(
            f"the results would overwrite {study_file}: choose another folder for them"
        )
    refuse_foreign_files(folder := StudyFolder(root))
    return folder


@dataclass(frozen=True)
class Outcome:
    code: int  # Snakemake's exit status
    status: StudyStatus
    failed: list[JobStatus]
    warnings: list[str]


class Run:
    def __init__(
        self, folder: StudyFolder, plan: Plan, arguments: Sequence[str], only: Names, redo: Names
    ) -> None:
        self.folder, self.plan, self.arguments, self.only = folder, plan, arguments, only
        self.local = snakemake_process.is_local(arguments)
        self.wanted = wanted_jobs(plan, only)
        self.redo = select(plan, redo, "redo") if redo else set()
        if redo and only:
            self.redo &= select(plan, only, "only")
            if not self.redo:
                raise InputError("no cell is chosen by both only and redo")

    def settle_device(self, say: Callable[[str], None]) -> None:
        if self.local:
            self.plan = on_this_machine(self.plan, say)

    def execute(self, say: Callable[[str], None], show: Callable[[StudyStatus], None]) -> Outcome:
        """Any exception, such as an interrupt, first stops Snakemake and its jobs."""
        folder, plan = self.folder, self.plan
        with folder.claim():
            for warning in take_over(folder, plan, self.wanted):
                say(f"warning: {warning}")
            for orphan in (job for job in plan.jobs.values() if is_held(folder.lock(job))):
                say(f"note: an earlier run's job is still at {orphan.title}; this run waits for it")
            discard(folder, plan, self.redo)
            code = self._follow(show)
            status = StudyStatus.read(folder, plan)
        failed = [job for job in status.in_state("failed") if job.id in self.wanted]
        outdated = [f"warning: {notice}" for notice in corrections(plan, status.jobs)]
        return Outcome(code, status, failed, status.warnings() + outdated)

    def _follow(self, show: Callable[[StudyStatus], None]) -> int:
        log, status = self.folder.root / log_of("snakemake"), None
        log.parent.mkdir(exist_ok=True)
        jobs = {name: job for name, job in self.plan.jobs.items() if name in self.wanted}
        shown = self.plan.model_copy(update={"jobs": jobs})
        with log.open("wb") as file:
            process = snakemake_process.start(
                self.folder.root, self._handover(self.folder.plan_file), self.arguments, file
            )
        try:
            while process.poll() is None:
                show(status := StudyStatus.read(self.folder, shown, status))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=1 + len(jobs) / 250)
        except BaseException as error:
            # Ctrl-C reaches the whole process group.
            snakemake_process.stop(process, already_told=type(error) is KeyboardInterrupt)
            raise
        return process.returncode

    def ask(self, folder: StudyFolder, more: Sequence[str] = ()) -> int:
        """Let Snakemake show something about the plan, without making it the folder's."""
        with cache_scratch() as scratch:
            write_json(plan_file := Path(scratch, "plan.json"), to_record(self.plan), durable=False)
            arguments = [*self.arguments, *more]
            return snakemake_process.start(folder.root, self._handover(plan_file), arguments).wait()

    def _handover(self, plan_file: Path) -> Handover:
        return Handover(plan_file=plan_file, only=self.only, parent=os.getpid(), local=self.local)


def log_endings(folder: StudyFolder, lines: int = 15) -> str:
    """For a run that failed outside any job of the study."""
    parts = []
    for log in (folder.root / log_of(name) for name in ("snakemake", *stamps.STAGES)):
        if log.exists() and (found := log.read_text(errors="replace").splitlines()):
            parts.append("\n  ".join([f"The end of {log}:", *found[-lines:]]))
    return "\n".join(parts)
