"""A job's data on its device, and the tasks made from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from balearn.base.seeds import derive_seed
from balearn.data.prepared import load_prepared
from balearn.data.splits import test_indices
from balearn.models.inputs import Images
from balearn.models.network import ModelSpec
from balearn.models.task import Labelled, TrainingTask
from balearn.settings.methods import RECIPES, find_trunk
from balearn.study.jobs.features import load_features
from balearn.study.plan.setup import Setup


@dataclass(frozen=True)
class JobData:
    setup: Setup
    images: Images  # what the network sees of the training set
    pixels: Images  # the same, unless a pretrained trunk has made features of them
    labels: np.ndarray  # the oracle: the dataset's own class numbers
    test_images: Images
    test: Labelled

    @classmethod
    def open(cls, setup: Setup, root: Path, device: torch.device) -> "JobData":
        data = load_prepared(root / setup.prepared)
        if setup.features:
            arrays = load_features(root / setup.features)
            images, test_images = (Images.of(array, device) for array in arrays)
            pixels = Images.of(data.train_images, torch.device("cpu"), data.mean, data.std)
        else:
            images = pixels = Images.of(data.train_images, device, data.mean, data.std)
            test_images = Images.of(data.test_images, device, data.mean, data.std)
        measured = test_indices(data.test_labels, setup.subset)
        test = _labelled(measured, data.test_labels, setup, device)
        return cls(setup, images, pixels, data.train_labels, test_images, test)

    @property
    def spec(self) -> ModelSpec:
        setup = self.setup
        return ModelSpec(
            find_trunk(setup.trunk, setup.features is not None),
            self.images.shape,
            len(setup.subset.classes),
            setup.model,
            RECIPES[setup.recipe.base].batch_norm,
        )

    def on_device(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.images.device)

    def label(self, indices: np.ndarray) -> Labelled:
        return _labelled(indices, self.labels, self.setup, self.images.device)

    def task(
        self,
        train: np.ndarray,
        validation: np.ndarray,
        pool: np.ndarray,
        hyperparameters: Mapping[str, Any],
        run: int | str,
        step: int,
    ) -> TrainingTask:
        setup = self.setup
        return TrainingTask(
            spec=self.spec,
            images=self.images,
            train=self.label(train),
            validation=self.label(validation),
            pool=self.on_device(pool),
            hyperparameters=hyperparameters,
            options=setup.recipe.options,
            photographs=setup.dataset.photographs,
            samples=setup.samples,
            reduced=setup.precision == "bfloat16",
            seed=derive_seed(setup.subset.seed, run, step, "train"),
            validation_seed=derive_seed(setup.subset.seed, run, "validate"),
        )


def _labelled(
    indices: np.ndarray, labels: np.ndarray, setup: Setup, device: torch.device
) -> Labelled:
    outputs = np.searchsorted(setup.subset.classes, labels[indices])
    return Labelled(torch.from_numpy(indices).to(device), torch.from_numpy(outputs).to(device))
