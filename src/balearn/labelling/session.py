"""A folder of images and the labels so far, as a Learner over its distinct pictures."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np
import torch

from balearn.base.errors import InputError
from balearn.base.seeds import derive_seed
from balearn.data.labels.reading import Labels
from balearn.data.moments import channel_moments
from balearn.kernels.device import choose_device
from balearn.learner.labels import LabelSet
from balearn.learner.learner import Learner
from balearn.learner.opening import open_pool
from balearn.learner.options import Options
from balearn.learner.pool import ImagePool
from balearn.learner.sources.files import FileSource
from balearn.learner.spec import Seeds
from balearn.learner.state import LearnerState
from balearn.models.inputs import Images

_MOMENTS_FROM = 2000  # pictures, which in the order of their hashes are a random sample


@dataclass(frozen=True)
class CallSeeds(Seeds):
    """Each call starts afresh, so its seeds follow from the number of labels and not from a run."""

    labels: int = 0
    trainings: tuple[str, ...] = ("first", "all")

    def of_run(self, purpose: str) -> int:
        return self.of_round(0, "acquire") if purpose == "start" else super().of_run(purpose)

    def of_round(self, number: int, purpose: str) -> int:
        if purpose == "train":
            return derive_seed(self.seed, self.trainings[number])
        if purpose == "predict":
            return derive_seed(self.seed, purpose)
        return derive_seed(self.seed, self.labels, purpose)


class Session:
    """Its positions are rows: one for each distinct picture, in the order of their hashes.

    So file names, file formats and the order of a labels file change no result.
    """

    def __init__(self, source: FileSource, labels: Labels, options: Options) -> None:
        device, self.options = choose_device(options.settings.device), options
        files, self.trunk, self.why_trunk = open_pool(source, options, device)
        keys, first, rows = np.unique(files.keys, return_index=True, return_inverse=True)
        self.pool = _distinct(files, first, keys.tolist())
        self.rows: dict[str, int] = dict(zip(files.paths, rows.tolist(), strict=True))
        self.given = self._by_picture(labels)
        self.counts = Counter(self.given.values())
        self.classes = tuple(sorted(self.counts))
        skipped = [self.rows[name] for name in labels.skipped if name in self.rows]
        self.unlabelled = np.setdiff1d(np.arange(len(keys)), [*skipped, *self.given])

    def learner(self, *trainings: str, haste: int = 1) -> Learner:
        """With no label yet. `trainings` name its rounds, each of which has a seed of its own.

        It trains `haste` times fewer steps than the settings say.
        """
        spec = self.options.spec(self.trunk)
        if "threads" not in self.options.given:
            spec = spec.model_copy(update={"threads": None})
        if (recipe := spec.training.recipe).base == "frugal":
            options = recipe.options | {"effort": recipe.options["effort"] / haste}
            recipe = recipe.model_copy(update={"options": options})
            training = spec.training.model_copy(update={"recipe": recipe})
            spec = spec.model_copy(update={"training": training})
        labels = LabelSet(self.unlabelled, self.classes)
        seeds = CallSeeds(spec.seed, 0, len(self.given), trainings)
        return Learner.from_state(
            LearnerState(spec, self.pool, labels, seeds, self.options.resolver.code)
        )

    def teach(self, learner: Learner, without: Container[int] = ()) -> Learner:
        """Train a round on the given labels, in the order of the rows, but for some rows."""
        kept = {row: label for row, label in self.given.items() if row not in without}
        learner.state = replace(learner.state, labels=replace(learner.state.labels, train={}))
        return learner.teach(list(kept), list(kept.values()))

    def _by_picture(self, labels: Labels) -> dict[int, str]:
        first: dict[int, str] = {}
        for name, label in labels.labels.items():
            if name not in self.rows:
                continue
            other = first.setdefault(self.rows[name], name)
            if labels.labels[other] != label:
                raise InputError(
                    f"{labels.places[name]}: {name} is {label!r}, but its copy {other} is "
                    f"{labels.labels[other]!r} in {labels.places[other]}"
                )
        return {row: labels.labels[first[row]] for row in sorted(first)}


def _distinct(files: ImagePool, first: np.ndarray, keys: list[str]) -> ImagePool:
    """`first` is the first file of each picture."""
    positions, preparation = torch.from_numpy(first), files.preparation
    values = files.images.values.cpu()[positions].numpy()
    if not preparation.frozen:
        preparation = preparation.standardised(channel_moments(values[:_MOMENTS_FROM]))

    of_files = files.pixels

    def pixels() -> Images:
        assert of_files is not None
        images = of_files()
        return replace(images, values=images.values[positions])

    return replace(
        files,
        images=preparation.images(values, files.images.device),
        preparation=preparation,
        pixels=pixels if files.pixels else None,
        keys=keys,
        paths=[files.paths[position] for position in first],
    )
