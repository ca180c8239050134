"""What one run of Snakemake has to do, given the folder and the flags that it was started with."""

from collections.abc import Collection
from dataclasses import dataclass

from balearn.study.folder import StudyFolder
from balearn.study.launch.packing import make_packs
from balearn.study.launch.selection import with_dependents
from balearn.study.plan.jobs import Pack, Plan
from balearn.study.stamps import FOLLOWERS, STAGES, stale_stages


@dataclass(frozen=True)
class Request:
    wanted: Collection[str]  # the jobs that the results wait for
    forced: Collection[str]  # jobs and stages
    targets: Collection[str]  # jobs that were asked for by their file
    places: int  # how many jobs can run at once


class Agenda:
    def __init__(self, folder: StudyFolder, plan: Plan, request: Request) -> None:
        self.folder, self.plan, self.request = folder, plan, request
        self.forced = {name for name in request.forced if name in plan.jobs}
        self.redone = with_dependents(plan, self.forced)
        missing = {name for name, job in plan.jobs.items() if not folder.is_finished(job)}
        self.unfinished = missing | self.redone
        pending = self.unfinished & {*request.wanted, *request.targets}
        packs = make_packs(plan, pending, request.targets, request.places)
        self.packs: dict[str, Pack] = {pack.id: pack for pack in packs}
        self.stale = set(STAGES) if pending else stale_stages(folder, plan)
        for stage in set(STAGES) & set(request.forced):
            self.stale.update([stage, *FOLLOWERS[stage]])

    def inputs(self, name: str) -> list[str]:
        """A finished job needs nothing, so making a deleted input again does not redo it."""
        if name in self.packs:
            return list(self.packs[name].inputs)
        inputs = self.plan.jobs[name].inputs
        if name in self.unfinished:
            return list(inputs)
        return [path for path in inputs if (self.folder.root / path).exists()]

    def awaited(self) -> list[str]:
        """What the results are made from: each job's output, or the receipt of its pack."""
        receipts = {job: pack.output for pack in self.packs.values() for job in pack.jobs}
        jobs = (job for job in self.plan.jobs.values() if job.id in self.request.wanted)
        return list({receipts.get(job.id, job.output): 0 for job in jobs})
