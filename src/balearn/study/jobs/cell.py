"""The acquisition loop of one cell."""

from balearn.base.arrays import Arrays
from balearn.study.jobs.cell_state import CellState
from balearn.study.jobs.cell_store import CellStore, Commit
from balearn.study.jobs.data import JobData
from balearn.study.jobs.evaluation import evaluate
from balearn.study.plan.jobs import CellJob


def run_cell(
    job: CellJob, data: JobData, state: CellState, weights: Arrays, commit: Commit
) -> None:
    store = CellStore(job, data, state, commit)
    learner, chosen = store.resume(weights)
    while not state.finished:
        batch = chosen[: state.room]
        learner.teach(batch, data.labels[batch])
        metrics = evaluate(learner, data)
        # The last round chooses too, so that a raised budget can go on from it.
        chosen = learner.query(job.loop.batch, among=store.stream)
        store.commit(learner, batch, metrics, chosen)
