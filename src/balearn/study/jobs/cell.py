"""The acquisition loop of one cell: train, evaluate, acquire."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

import balearn
from balearn.base.arrays import Arrays
from balearn.base.errors import DivergedError
from balearn.base.plugins import load
from balearn.base.seeds import derive_seed
from balearn.data.splits import Split, balanced_split, pool_indices
from balearn.kernels.device import device_name, synchronise
from balearn.learner.acquirer import Acquirer
from balearn.models.prediction import Predictor
from balearn.models.task import Trained, TrainingTask, train_members
from balearn.settings.functions import resolve_function
from balearn.settings.methods import RECIPES
from balearn.study.checkpoints import History
from balearn.study.jobs.cell_state import CellState
from balearn.study.jobs.data import JobData
from balearn.study.plan.jobs import CellJob
from balearn.training.metrics import Predictions, measure

POOL_SAMPLE = 2000


class Cell:
    def __init__(self, job: CellJob, data: JobData) -> None:
        self.job, self.data = job, data
        self.function = resolve_function(job.function.base, job.function.options)
        self.split = self._first_split()

    def run(
        self, state: CellState, weights: Arrays, commit: Callable[[History, Arrays], None]
    ) -> None:
        members = self._restore(state, weights)
        while not state.finished:
            seconds: dict[str, float] = {}
            train, pool = state.indices(self.split)
            task = self._lesson(state, train, pool)
            with self._timed(seconds, "train"):
                previous = [] if state.starts_afresh else members
                members = train_members(self.job.setup.recipe.base, task, previous)
            with self._timed(seconds, "evaluate"):
                model = self._predictor(state, members)
                metrics = self._evaluate(state, model, pool)
            with self._timed(seconds, "acquire"):
                chosen = self._acquire(state, model, task, pool)
            state.advance(self._record(state, train, members) | metrics | chosen | seconds)
            commit(state.history, _weights_of(members))

    def _seed(self, state: CellState, purpose: str) -> int:
        return derive_seed(self.job.setup.subset.seed, self.job.run, state.round, purpose)

    def _first_split(self) -> Split:
        job, labels, subset = self.job, self.data.labels, self.job.setup.subset
        if (start := RECIPES[job.setup.recipe.base].start) is None:
            return balanced_split(labels, subset, job.initial, job.validation, job.run)
        pool, seed = pool_indices(labels, subset), derive_seed(subset.seed, job.run, "start")
        first = load(start)(self.data.images, self.data.on_device(pool), job.initial, seed)
        train = first.cpu().numpy()
        return Split(train, pool[:0], np.setdiff1d(pool, train))

    def _lesson(self, state: CellState, train: np.ndarray, pool: np.ndarray) -> TrainingTask:
        # A stream shows each image once, so there is no pool to learn from.
        unlabelled = pool[:0] if self.job.loop.stream else pool
        return self.data.task(
            train,
            self.split.validation,
            unlabelled,
            state.hyperparameters,
            self.job.run,
            state.round,
        )

    def _predictor(self, state: CellState, members: Sequence[Trained]) -> Predictor:
        setup, networks = self.job.setup, [member.network for member in members]
        return Predictor(networks, setup.samples, self._seed(state, "predict"))

    def _evaluate(self, state: CellState, model: Predictor, pool: np.ndarray) -> dict[str, Any]:
        data = self.data
        predictions = Predictions.of(model.blocks(data.test_images, data.test.indices))
        if not predictions.log_probs.isfinite().all():
            raise DivergedError(f"the predictions of round {state.round} are not finite")
        metrics = measure(predictions, data.test.labels) | {"pool_uncertainty": None}
        if len(pool):
            sample = self._sample(pool, POOL_SAMPLE, self._seed(state, "pool sample"))
            blocks = model.blocks(data.images, sample)
            metrics["pool_uncertainty"] = Predictions.of(blocks).uncertainty
        return metrics

    def _acquire(
        self, state: CellState, model: Predictor, task: TrainingTask, pool: np.ndarray
    ) -> dict[str, Any]:
        """The last round chooses a batch too, so that a raised budget can go on from it."""
        loop, data, seed = self.job.loop, self.data, self._seed(state, "acquire")
        acquirer = Acquirer(
            self.function, model, data.images, loop.scoring, loop.rescore, data.pixels
        )
        if loop.stream:
            order = np.random.default_rng(
                derive_seed(self.job.setup.subset.seed, self.job.run, "stream")
            )
            stream = data.on_device(order.permutation(self.split.pool)[state.streamed :])
            chosen, seen = acquirer.from_stream(loop.batch, stream, loop.stream, seed)
            return {"chosen": chosen.tolist(), "streamed": state.streamed + seen}
        limit = loop.candidates if self.function.needs else None
        candidates = self._sample(pool, limit, self._seed(state, "candidates"))
        return {"chosen": acquirer.from_pool(loop.batch, candidates, task.train, seed).tolist()}

    def _sample(self, pool: np.ndarray, size: int | None, seed: int) -> torch.Tensor:
        if size is not None and size < len(pool):
            pool = np.sort(np.random.default_rng(seed).choice(pool, size, replace=False))
        return self.data.on_device(pool)

    def _record(
        self, state: CellState, train: np.ndarray, members: Sequence[Trained]
    ) -> dict[str, Any]:
        added = train[state.labelled_before :]
        losses = [
            member.validation_loss for member in members if member.validation_loss is not None
        ]
        return {
            "round": state.round,
            "n_train": len(train),
            "n_labels": len(train) + len(self.split.validation),
            "added_index": added.tolist(),
            "added_label": self.data.labels[added].tolist(),
            "retrained": any(member.retrained for member in members),
            "epochs": sum(member.epochs for member in members),
            "validation_loss": sum(losses) / len(losses) if losses else None,
            "members": [[member.validation_loss, member.memory] for member in members],
            "network": members[0].network.sizes(),
            "version": balearn.__version__,
            "device": device_name(self.data.images.device),
        }

    def _restore(self, state: CellState, weights: Mapping[str, np.ndarray]) -> list[Trained]:
        if state.finished or state.starts_afresh:
            return []
        members = []
        for number, (loss, memory) in enumerate(state.history[-1]["members"]):
            network = self.data.spec.build(state.hyperparameters, seed=0)
            names = network.state_dict()
            network.load_state_dict({n: torch.from_numpy(weights[f"{number}.{n}"]) for n in names})
            members.append(Trained(network.to(self.data.images.device), False, 0, loss, memory))
        return members

    @contextmanager
    def _timed(self, seconds: dict[str, float], name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        synchronise(self.data.images.device)
        seconds[f"seconds_{name}"] = time.perf_counter() - start


def _weights_of(members: Sequence[Trained]) -> dict[str, np.ndarray]:
    return {
        f"{number}.{name}": tensor.cpu().contiguous().numpy()
        for number, member in enumerate(members)
        for name, tensor in member.network.state_dict().items()
    }
