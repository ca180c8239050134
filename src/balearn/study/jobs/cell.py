"""The acquisition loop of one cell."""

from balearn.base.arrays import Arrays
from balearn.study.jobs.cell_state import CellState
from balearn.study.jobs.cell_store import CellStore
from balearn.study.jobs.data import JobData
from balearn.study.jobs.evaluation import evaluate


def run_cell(store: CellStore, data: JobData, state: CellState, weights: Arrays) -> None:
    learner, chosen = store.resume(weights)
    while not state.finished:
        batch = chosen[: state.room]
        real, junk = data.sort_out(batch)
        learner.skip(junk).teach(real, data.labels[real])
        evaluation = evaluate(learner, data)
        # The last round chooses too, so that a raised budget can go on from it.
        chosen = learner.query(store.batch_size, among=store.stream)
        store.commit(learner, batch, evaluation, chosen)
