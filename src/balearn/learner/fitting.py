"""One round of training: its task, the fitted posterior, and that as JSON and arrays."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from balearn.backends.device import seeded
from balearn.base.arrays import Arrays
from balearn.base.errors import InputError
from balearn.base.plugins import Code, load, with_callables
from balearn.learner.labels import Label, LabelSet
from balearn.learner.pool import ImagePool
from balearn.learner.spec import Seeds
from balearn.learner.texts import class_texts, embed
from balearn.models.posteriors.base import Posterior, Predictor
from balearn.models.spec import ModelSpec
from balearn.models.task import TrainingTask
from balearn.settings.methods import find_recipe, find_trunk
from balearn.settings.records import Training
from balearn.settings.resolver import CLOSED_FORM

_NUMPY = "numpy:"  # before the name of what is restored as an array, and not as a tensor


@dataclass(frozen=True)
class Fit:
    posterior: Posterior
    classes: tuple[Label, ...]
    hyperparameters: Mapping[str, Any]
    samples: int
    seed: int  # of its noise when it predicts
    # With several questions or tags. The posterior is then the first one's.
    heads: Mapping[str, "Fit"] = field(default_factory=dict)

    @cached_property
    def predictor(self) -> Predictor:
        return self.posterior.predictor(self.samples, self.seed)

    def serves(self, classes: tuple[Label, ...], hyperparameters: Mapping[str, Any]) -> bool:
        """Whether training can go on from it."""
        same = (self.classes, self.hyperparameters) == (classes, hyperparameters)
        return same and self.posterior.warm_starts


def make_task(
    training: Training,
    pool: ImagePool,
    labels: LabelSet,
    seeds: Seeds,
    number: int,
    code: Code,
    descriptions: Mapping[str, str] | None = None,
) -> TrainingTask:
    """For the round `number`."""
    recipe, images = find_recipe(training.recipe), pool.images
    trunk = find_trunk(training.trunk, images.shape)
    classes, model = len(labels.classes), training.model

    def names() -> torch.Tensor | None:
        if not (texts := texts_of(training, pool, labels, descriptions or {})):
            return None
        assert pool.preparation.frozen
        return torch.tensor(embed(pool.preparation.frozen, texts), device=images.device)

    return TrainingTask(
        spec=ModelSpec(
            *(trunk, images.shape, classes, model, recipe.batch_norm, training.network, code),
            precision=training.precision,
        ),
        recipe=lambda task, previous: load(recipe.target, code)(task, previous),
        images=images,
        train=labels.tensors(labels.train, images.device),
        validation=labels.tensors(labels.validation, images.device),
        pool=torch.from_numpy(np.array(labels.unlabelled)).to(images.device),
        hyperparameters=training.hyperparameters,
        options=with_callables(training.recipe.options, code),
        photographs=pool.photographs,
        samples=training.samples,
        reduced=training.precision == "bfloat16",
        seed=seeds.of_round(number, "train"),
        validation_seed=seeds.of_run("validate"),
        cuda_graphs=training.cuda_graphs,
        view_width=pool.preparation.view_width,
        names=names,
        declared=labels.declared is not None and not labels.may_lack_classes,
    )


def reads_names(training: Training, pool: ImagePool) -> bool:
    trunk, model = pool.preparation.frozen, training.model
    is_gp = model.base == CLOSED_FORM[0] and model.options.get("names", True)
    return bool(is_gp and trunk and trunk.reads_text)


def texts_of(
    training: Training, pool: ImagePool, labels: LabelSet, descriptions: Mapping[str, str]
) -> tuple[str, ...]:
    """One for each class, if the model reads them."""
    return class_texts(labels.classes, descriptions) if reads_names(training, pool) else ()


def fit_posterior(task: TrainingTask, previous: Posterior | None = None) -> Posterior:
    """`previous` is left as it is, so that nothing is lost if training fails."""
    posterior = task.spec.new_posterior()
    if previous is not None:  # copied as a checkpoint would be, so that resuming changes nothing
        posterior.restore(copy.deepcopy(dict(previous.state())), task)
    with seeded(task.seed, task.images.device), torch.enable_grad():
        posterior.fit(task)
    if not posterior.has_epochs:
        _check_classes(posterior, task)
    return posterior


def _check_classes(posterior: Posterior, task: TrainingTask) -> None:
    blocks = posterior.predictor(task.samples, 0).mean_blocks(task.images, task.train.indices[:2])
    if (found := next(blocks).logits.shape[2]) != task.classes:
        raise InputError(
            f"{type(posterior).__name__}.logits gave {found} classes, and the task has "
            f"{task.classes}: a class with no label yet needs its column too"
        )


def check_trainable(training: Training, labels: LabelSet) -> None:
    if not labels.can_train:
        names = sorted(set(labels.train.values()))
        found = f"only {names[0]!r} has any" if names else "there are none"
        raise InputError(f"a model needs labels of at least two classes, and {found}")
    recipe = find_recipe(training.recipe)
    if recipe.validates and len(labels.train) < 2:
        raise InputError(f"recipe {training.recipe.base} needs at least two training labels")
    if recipe.validates and not labels.validation:
        raise InputError(
            f"recipe {training.recipe.base} stops on a validation set: teach that first, with "
            "teach(positions, labels, validation=True)"
        )


def split_state(posterior: Posterior) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    record, arrays = {}, {}
    for name, value in posterior.state().items():
        try:
            if isinstance(value, torch.Tensor):
                arrays[name] = value.detach().cpu().contiguous().numpy()
            elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
                arrays[_NUMPY + name] = np.array(value, order="C")
            else:
                record[name] = json.loads(json.dumps(value))
                _check_keys(value)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{type(posterior).__name__}.{name} cannot be stored ({error}). Keep only tensors, "
                "arrays and JSON values in it, or define state() and restore()"
            ) from None
    return record, arrays


def _check_keys(value: Any) -> None:
    """JSON would turn a number that is a key into text, without a word."""
    if isinstance(value, dict):
        if wrong := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"the key {wrong[0]!r} is not text")
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        _check_keys(item)


def join_state(task: TrainingTask, record: Mapping[str, Any], arrays: Arrays) -> Posterior:
    state = dict(record)
    for name, array in arrays.items():
        if name.startswith(_NUMPY):
            state[name.removeprefix(_NUMPY)] = array
        else:
            state[name] = torch.from_numpy(array).to(task.images.device)
    (posterior := task.spec.new_posterior()).restore(state, task)
    return posterior
