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
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{type(posterior).__name__}.{name} cannot be stored ({error}). Keep only tensors, "
                "arrays and JSON values in it, or define state() and restore()"
            ) from None
    return record, arrays


def join_state(task: TrainingTask, record: Mapping[str, Any], arrays: Arrays) -> Posterior:
    state = dict(record)
    for name, array in arrays.items():
        if name.startswith(_NUMPY):
            state[name.removeprefix(_NUMPY)] = array
        else:
            state[name] = torch.from_numpy(array).to(task.images.device)
    (posterior := task.spec.new_posterior()).restore(state, task)
    return posterior
