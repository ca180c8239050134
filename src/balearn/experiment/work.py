"""Each kind of job, from its checkpoints to its output.

torch is imported only once there is something to compute, so a job that finds its work done is
over in a moment.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any

from balearn.experiment.cell_state import CellState, plan_rounds
from balearn.experiment.gpus import claim_gpu
from balearn.study import jobs
from balearn.study.arrays import Arrays
from balearn.study.checkpoints import Checkpoints, History
from balearn.study.environment import versions
from balearn.study.errors import DivergedError
from balearn.study.folder import StudyFolder
from balearn.study.progress import Progress
from balearn.study.storage import read_table, write_json, write_table

if TYPE_CHECKING:
    import torch

    from balearn.experiment.materials import Materials

TIMING_TASKS = ("train_32", "train_128", "predict_32")
_NOT_RESULTS = ("chosen", "members", "network", "version", "device")


@dataclass
class Workplace:
    folder: StudyFolder
    execution: jobs.Execution
    job: jobs.BaseJob
    progress: Progress
    _gpu: IO[str] | None = field(default=None, init=False)

    def device(self) -> torch.device:
        execution = self.execution
        if execution.device != "cpu":
            self._gpu = claim_gpu(self.folder.run_lock.parent, execution.resources.jobs_per_gpu)
        from balearn.training.device import choose_device, tune_process

        tune_process(execution.threads)
        return choose_device(execution.device)

    def materials(self, setup: jobs.Setup, done: int) -> Materials:
        device = self.device()
        from balearn.experiment.materials import Materials

        materials = Materials.open(setup, self.folder.root, device)
        self.progress.begin(done)
        return materials

    def about(self) -> dict[str, Any]:
        return {"job": self.job.model_dump(mode="json"), "versions": versions()}

    def checkpoints(self, steps: Sequence[Any]) -> Checkpoints:
        folder = self.folder.checkpoints(self.job)
        return Checkpoints(folder, steps, self.about(), self.progress.notify)

    def committer(self, checkpoints: Checkpoints, unit: str) -> Callable[..., None]:
        def commit(history: History, arrays: Arrays | None = None) -> None:
            checkpoints.commit(history, arrays)
            self.note_versions(history)
            self.progress.advance(len(history))
            shown = ("n_train", "accuracy", "brier", "epochs")
            facts = [f"{key} {history[-1][key]:.4g}" for key in shown if history[-1].get(key)]
            print(f"{unit} {len(history) - 1}:", ", ".join(facts) or "done", flush=True)

        return commit

    def note_versions(self, history: History) -> None:
        self.progress.record["versions"] = sorted({s["version"] for s in history if "version" in s})

    def write(self, rows: list[dict[str, Any]], **metadata: Any) -> None:
        write_table(self.folder.root / self.job.output, rows, self.about() | metadata)


def download(job: jobs.DataJob, place: Workplace) -> None:
    from balearn.data.prepare import prepare

    prepare(job.dataset, place.folder.root / job.output)


def fetch(job: jobs.FetchJob, place: Workplace) -> None:
    from balearn.models.pretrained import fetch

    fetch(job.trunk)
    write_json(place.folder.root / job.output, place.about())


def features(job: jobs.FeaturesJob, place: Workplace) -> None:
    device, folder = place.device(), place.folder
    from balearn.experiment.features import compute_features

    compute_features(job, folder.root, folder.checkpoints(job), device, place.progress)


def search(job: jobs.SearchJob, place: Workplace) -> None:
    checkpoints = place.checkpoints(range(job.steps))
    history, _ = checkpoints.restore()
    if len(history) < job.steps:
        materials = place.materials(job.setup, len(history))
        from balearn.experiment.search import search

        search(job, materials, history, place.committer(checkpoints, "trial"))
    place.note_versions(history)
    if not (judged := [trial for trial in history if trial["brier"] is not None]):
        raise DivergedError(f"all {len(history)} trials diverged: the loss was not finite")
    rows = [
        {"trial": number, "status": "failed" if trial["brier"] is None else "ok"}
        | {key: trial[key] for key in ("brier", "epochs", "seconds")}
        | trial["hyperparameters"]
        for number, trial in enumerate(history)
    ]
    place.write(rows, winner=min(judged, key=lambda trial: trial["brier"])["hyperparameters"])


def cell(job: jobs.CellJob, place: Workplace) -> None:
    root = place.folder.root
    winners = {size: read_table(root / path)[1]["winner"] for size, path in job.searches.items()}
    state = CellState(plan_rounds(job, winners))
    checkpoints = place.checkpoints(state.rounds)
    state.history, weights = checkpoints.restore(state.fresh_starts)
    if not state.finished:
        materials = place.materials(job.setup, state.round)
        from balearn.experiment.loop import Cell

        Cell(job, materials).run(state, weights, place.committer(checkpoints, "round"))
    history = state.history
    place.note_versions(history)
    place.write(
        [{k: v for k, v in done.items() if k not in _NOT_RESULTS} for done in history],
        network=history[-1]["network"],
        devices=sorted({done["device"] for done in history}),
        computed_by=place.progress.record["versions"],
        hyperparameters={str(size): winner for size, winner in winners.items()},
    )


def timing(job: jobs.TimingJob, place: Workplace) -> None:
    checkpoints = place.checkpoints(TIMING_TASKS)
    history, _ = checkpoints.restore()
    if len(history) < len(TIMING_TASKS):
        materials = place.materials(job.setup, len(history))
        from balearn.experiment.timing import time_batches

        commit = place.committer(checkpoints, "task")
        for task in TIMING_TASKS[len(history) :]:
            history.append(time_batches(materials, task, job.batches))
            commit(history)
    place.write(history)


WORK: dict[str, Callable[[Any, Workplace], None]] = {
    work.__name__: work for work in (download, fetch, features, search, cell, timing)
}
