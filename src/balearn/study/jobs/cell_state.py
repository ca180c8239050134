"""Where a cell is: the rounds that are planned, and those that are done."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from balearn.data.splits import Split
from balearn.study.checkpoints import History
from balearn.study.plan.jobs import CellJob
from balearn.study.plan.schedule import nearest_size, round_sizes


def plan_rounds(job: CellJob, winners: Mapping[int, Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each round's size and hyperparameters. `winners` are the search's, by size."""
    return [
        {
            "n_train": size,
            "hyperparameters": job.setup.hyperparameters
            | dict(winners[nearest_size(size, winners)] if winners else {}),
        }
        for size in round_sizes(job.initial, job.loop.batch, job.loop.budget)
    ]


@dataclass
class CellState:
    rounds: list[dict[str, Any]]
    history: History = field(default_factory=list)

    @property
    def round(self) -> int:
        return len(self.history)

    @property
    def finished(self) -> bool:
        ran_dry = bool(self.history) and not self.history[-1]["chosen"]  # only a stream can
        return self.round == len(self.rounds) or ran_dry

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return self.rounds[self.round]["hyperparameters"]

    @property
    def fresh_starts(self) -> set[int]:
        """Rounds that owe nothing to the last one's weights, since the hyperparameters change."""
        values = [None, *(planned["hyperparameters"] for planned in self.rounds)]
        return {
            number for number in range(len(self.rounds)) if values[number] != values[number + 1]
        }

    @property
    def starts_afresh(self) -> bool:
        return self.round in self.fresh_starts

    @property
    def labelled_before(self) -> int:
        return self.history[-1]["n_train"] if self.history else 0

    @property
    def streamed(self) -> int:
        return self.history[-1]["streamed"] if self.history else 0

    def indices(self, first: Split) -> tuple[np.ndarray, np.ndarray]:
        """This round's training set, in the order it was acquired, and its pool."""
        chosen = [np.array(done["chosen"], np.int64) for done in self.history]
        train = np.concatenate([first.train, *chosen])[: self.rounds[self.round]["n_train"]]
        return train, first.pool[~np.isin(first.pool, train)]

    def advance(self, record: dict[str, Any]) -> None:
        self.history.append(record)
