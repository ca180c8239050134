"""A posterior's state as JSON and arrays, so that nothing is ever pickled."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from balearn.base.arrays import Arrays
from balearn.base.errors import InputError
from balearn.models.posteriors.base import Posterior
from balearn.models.task import TrainingTask

_NUMPY = "numpy:"  # before the name of what is restored as an array, and not as a tensor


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
