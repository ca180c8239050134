"""Training on the labels so far, and what can be said about how it is going."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from balearn.base.errors import InputError
from balearn.base.seeds import derive_seed
from balearn.data.labels.reading import Labels
from balearn.labelling.album import Album
from balearn.learner.options import Options
from balearn.models.network import ModelSpec
from balearn.models.prediction import Predictor
from balearn.models.task import Labelled, Trained, TrainingTask, train_members
from balearn.settings.methods import find_trunk
from balearn.training.metrics import Predictions

FOLDS = 5
_MOST_HELD_BACK = 20
_COMPARED = 2000  # images on which predictions are compared


@dataclass(frozen=True)
class Trend:
    """What a random few of the labels did when they were added last."""

    added: int
    changed: float  # the share of predictions


class Learner:
    def __init__(self, album: Album, labels: Labels, options: Options) -> None:
        self.album, self.options = album, options
        self.given = _by_picture(album, labels)
        self.classes = sorted(set(self.given.values()))
        self.counts = Counter(self.given.values())
        numbers = {name: number for number, name in enumerate(self.classes)}
        self.train = Labelled(
            self._tensor(list(self.given)), self._tensor([numbers[n] for n in self.given.values()])
        )
        self.everything = self._tensor(range(len(album.images.values)))
        skipped = {album.rows[name] for name in labels.skipped if name in album.rows}
        self.pool = self._tensor(sorted(set(album.rows.values()) - skipped - self.given.keys()))

    def fit(self) -> tuple[Predictor, Trend | None]:
        """Train on most of the labels, then go on with all, as a study's next round would."""
        spare = self._in_random_order(spare_only=True)
        held_back = spare[: min(_MOST_HELD_BACK, max(1, len(self.train) // 5))]
        members = self._train(self._without(held_back), "first")
        if not held_back:
            return self._predictor(members), None
        # Rows are in the order of a hash, so the first are a random sample.
        compared = (self.pool if len(self.pool) else self.everything)[:_COMPARED]
        before = self.predict(self._predictor(members), compared).log_probs.argmax(dim=1)
        predictor = self._predictor(self._train(self.train, "all", members))
        after = self.predict(predictor, compared).log_probs.argmax(dim=1)
        return predictor, Trend(len(held_back), (before != after).float().mean().item())

    def predict(self, predictor: Predictor, rows: Tensor) -> Predictions:
        return Predictions.of(predictor.blocks(self.album.images, rows))

    def cross_validate(self) -> Tensor:
        """[labelled, classes], each from a model that did not train on it; NaN if none could be.

        A network learns its own training labels by heart, wrong ones included.
        """
        probs = torch.full((len(self.train), len(self.classes)), torch.nan)
        # Class by class, so that every fold leaves each class a label to train on.
        labels = self.train.labels.tolist()
        order = sorted(self._in_random_order(), key=labels.__getitem__)
        order = [p for p in order if self.counts[self.classes[labels[p]]] > 1]
        for fold in range(min(FOLDS, len(order))):
            held = order[fold::FOLDS]
            members = self._train(self._without(held), f"fold {fold}", quick=True)
            probs[held] = self.predict(
                self._predictor(members), self.train.indices[held]
            ).probs.cpu()
        return probs

    def _in_random_order(self, spare_only: bool = False) -> list[int]:
        """Positions in the training set. `spare_only` leaves out one of each class."""
        random = np.random.default_rng(derive_seed(self.options.settings.seed, "order"))
        order, labels = random.permutation(len(self.train)).tolist(), self.train.labels.tolist()
        kept = (
            set({labels[position]: position for position in order}.values()) if spare_only else ()
        )
        return [position for position in order if position not in kept]

    def _without(self, positions: Sequence[int]) -> Labelled:
        kept = self._tensor(sorted(set(range(len(self.train))) - set(positions)))
        return Labelled(self.train.indices[kept], self.train.labels[kept])

    def _train(
        self, train: Labelled, purpose: str, previous: Sequence[Trained] = (), quick: bool = False
    ) -> list[Trained]:
        album, settings = self.album, self.options.settings
        trunk = find_trunk(album.trunk.name, album.trunk.pretrained)
        task = TrainingTask(
            spec=ModelSpec(trunk, album.images.shape, len(self.classes), self.options.model.method),
            images=album.images,
            train=train,
            validation=Labelled(self.pool[:0], self.pool[:0]),
            pool=self.pool,
            hyperparameters=self.options.hyperparameters,
            options=self.options.recipe.method.options,
            photographs=album.photographs,
            samples=settings.loop.samples,
            reduced=settings.precision == "bfloat16",
            seed=derive_seed(settings.seed, purpose),
            validation_seed=0,
        )
        if quick:
            task = replace(task, options={**task.options, "effort": task.options["effort"] / 3})
        return train_members("frugal", task, previous)

    def _predictor(self, members: Sequence[Trained]) -> Predictor:
        settings = self.options.settings
        networks = [member.network for member in members]
        return Predictor(networks, settings.loop.samples, derive_seed(settings.seed, "predict"))

    def _tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.int64, device=self.album.images.device)


def _by_picture(album: Album, labels: Labels) -> dict[int, str]:
    """In the order of the rows, so that the order of a labels file changes nothing."""
    first: dict[int, str] = {}
    for name, label in labels.labels.items():
        if name not in album.rows:
            continue
        other = first.setdefault(album.rows[name], name)
        if labels.labels[other] != label:
            raise InputError(
                f"{labels.places[name]}: {name} is {label!r}, but its copy {other} is "
                f"{labels.labels[other]!r} in {labels.places[other]}"
            )
    return {row: labels.labels[first[row]] for row in sorted(first)}
