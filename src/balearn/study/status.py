"""How far a study is, read from its folder. It works while a run is going, and changes nothing."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from balearn.base.locks import is_held
from balearn.study.checkpoints import most_steps
from balearn.study.corrections import outdated
from balearn.study.folder import StudyFolder, log_of
from balearn.study.plan.jobs import CellJob, Job, Plan, SearchJob
from balearn.study.progress import Progress, read_progress

State = Literal["done", "running", "failed", "waiting"]
STATES: tuple[State, ...] = ("done", "running", "failed", "waiting")
_CUT_OFF = {
    "running": "killed without warning, which most often means out of memory",
    "stopped": "stopped from outside, as by a time limit",
}


@dataclass(frozen=True)
class JobStatus:
    id: str
    kind: str
    title: str
    state: State
    steps_done: int  # rounds of a cell, trials of a search
    steps: int
    seconds_per_step: float | None
    cause: str | None
    log: str
    notices: list[str]
    versions: list[str]


def job_status(folder: StudyFolder, job: Job) -> JobStatus:
    progress = read_progress(folder.progress(job))
    steps, said = progress.get("total", job.steps), progress.get("state")
    state: State = "waiting"
    if (folder.root / job.output).exists():
        state = "done"
    elif said == "failed":
        state = "failed"
    elif said == "running" and is_held(folder.lock(job)):
        state = "running"
    return JobStatus(
        id=job.id,
        kind=job.kind,
        title=job.title,
        state=state,
        steps_done=steps if state == "done" else progress.get("done") or _inherited(folder, job),
        steps=steps,
        seconds_per_step=progress.get("seconds_per_step"),
        cause=progress.get("cause") if state == "failed" else None,
        log=log_of(job.id),
        notices=progress.get("notices", []),
        versions=progress.get("versions", []),
    )


def _inherited(folder: StudyFolder, job: Job) -> int:
    """Steps done under a lower budget or fewer trials, unless a search may yet undo them."""
    awaited = job.searches.values() if isinstance(job, CellJob) else ()
    if not all((folder.root / search).exists() for search in awaited):
        return 0
    return min(most_steps(folder.checkpoints(job)), job.steps)


def record_cut_off(folder: StudyFolder, job: Job, since: float) -> None:
    """Mark the job as failed if it was ended from outside, and so gave no cause itself."""
    progress = read_progress(folder.progress(job))
    began = progress.get("state") in _CUT_OFF and progress["time"] >= since
    if began and job_status(folder, job).state == "waiting":
        record = Progress(folder.progress(job), progress["total"])
        record.update(state="failed", cause=_CUT_OFF[progress["state"]])


def corrections(plan: Plan, statuses: Mapping[str, JobStatus]) -> list[str]:
    """Each notice, once, about a fault of an earlier version that some cell's rounds hold."""
    cells = (job for job in plan.jobs.values() if isinstance(job, CellJob))
    notices = (
        text
        for job in cells
        for text in outdated(job.setup, statuses[job.id].versions, job.loop.budget)
    )
    return list(dict.fromkeys(notices))


@dataclass(frozen=True)
class StudyStatus:
    jobs: dict[str, JobStatus]
    live: bool  # a run is going
    seconds_left: float | None

    @classmethod
    def read(
        cls, folder: StudyFolder, plan: Plan, earlier: "StudyStatus | None" = None
    ) -> "StudyStatus":
        """`earlier` saves reading again the jobs that were done by then."""
        done = {job.id: job for job in earlier.in_state("done")} if earlier else {}
        jobs = {name: done.get(name) or job_status(folder, job) for name, job in plan.jobs.items()}
        return cls(jobs, is_held(folder.run_lock), _seconds_left(plan, jobs))

    def in_state(self, state: State) -> list[JobStatus]:
        return [job for job in self.jobs.values() if job.state == state]

    def counts(self, kind: str) -> dict[State, int]:
        states = Counter(job.state for job in self.jobs.values() if job.kind == kind)
        return {state: states[state] for state in STATES}

    def warnings(self) -> list[str]:
        """Each distinct warning once, with the first job that gave it."""
        givers: dict[str, list[str]] = {}
        for job in self.jobs.values():
            for notice in job.notices:
                givers.setdefault(notice, []).append(job.title)
        return [
            f"warning: {titles[0]}{f' and {len(titles) - 1} more' * (len(titles) > 1)}: {notice}"
            for notice, titles in givers.items()
        ]

    @property
    def versions(self) -> dict[str, int]:
        """How many cells each version of balearn had a part in."""
        cells = (job for job in self.jobs.values() if job.kind == "cell")
        return dict(sorted(Counter(version for job in cells for version in job.versions).items()))


def _similar_jobs(job: Job) -> list[tuple[object, ...]]:
    """Groups of jobs whose steps take about as long as this one's, the closest first."""
    if not isinstance(job, CellJob | SearchJob):
        return [(job.kind,)]
    setup = job.setup
    similar = (job.kind, setup.prepared, setup.recipe.base)
    closest = job.size if isinstance(job, SearchJob) else setup.model.base
    return [(*similar, closest), similar, (setup.prepared,), ()]


def _seconds_left(plan: Plan, jobs: dict[str, JobStatus]) -> float | None:
    paces = defaultdict(list)
    for name, status in jobs.items():
        for group in _similar_jobs(plan.jobs[name]) if status.seconds_per_step else ():
            paces[group].append(status.seconds_per_step or 0.0)
    typical = {group: statistics.fmean(values) for group, values in paces.items()}
    left = []
    for name, status in jobs.items():
        if status.state in ("running", "waiting"):
            known = (typical[group] for group in _similar_jobs(plan.jobs[name]) if group in typical)
            pace = status.seconds_per_step or next(known, None)
            if pace is None and status.kind in ("cell", "search"):
                return None
            left.append((pace or 0.0) * (status.steps - status.steps_done))
    at_once = max(1, sum(status.state == "running" for status in jobs.values()))
    return max([sum(left) / at_once, *left])
