"""What every recipe is given, and what it returns.

A recipe is `train(task, previous) -> Trained`, named in `balearn.settings.methods.RECIPES`.
`previous` is the last round's result, whose network it may go on training in place. It is None in
round 0 and when the hyperparameters change. The caller seeds torch's generator from `task.seed`.

A recipe may also name a `start`, which picks the first batch without seeing any label:
`first_batch(images, pool, count, seed) -> Tensor` of `count` distinct indices from `pool`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from balearn.base.plugins import load
from balearn.base.seeds import derive_seed
from balearn.models.inputs import Images
from balearn.models.network import ModelSpec, Network
from balearn.settings.methods import RECIPES


@dataclass(frozen=True)
class Labelled:
    indices: Tensor  # into the task's images
    labels: Tensor  # from 0 to classes - 1

    def __len__(self) -> int:
        return len(self.indices)


@dataclass(frozen=True)
class TrainingTask:
    """All that training may know. The pool's labels and the test set are not in it."""

    spec: ModelSpec
    images: Images
    train: Labelled
    validation: Labelled  # empty if the recipe does not validate
    pool: Tensor  # indices of the unlabelled images
    hyperparameters: Mapping[str, Any]
    options: Mapping[str, Any]  # the recipe's section of the settings
    photographs: bool  # may be mirrored
    samples: int
    reduced: bool  # train in bfloat16
    seed: int  # this round's
    validation_seed: int  # the same in every round, so that their losses compare

    def new_network(self) -> Network:
        seed = derive_seed(self.seed, "weights")
        return self.spec.build(self.hyperparameters, seed).to(self.images.device)


@dataclass(frozen=True)
class Trained:
    network: Network
    retrained: bool  # from scratch
    epochs: int
    validation_loss: float | None = None
    memory: dict[str, Any] = field(default_factory=dict)  # JSON values, for the next round


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, and give the caller's random state back afterwards."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


def train_members(
    recipe: str, task: TrainingTask, previous: Sequence[Trained] = ()
) -> list[Trained]:
    """Train a model: one network, or each member of an ensemble by itself."""
    train, trained = load(RECIPES[recipe].target), []
    for member in range(task.spec.model.options.get("members", 1)):
        own = replace(task, seed=derive_seed(task.seed, member))
        with seeded(own.seed, task.images.device):
            trained.append(train(own, previous[member] if previous else None))
    return trained
