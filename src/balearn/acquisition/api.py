"""`balearn.score` and `balearn.select`: acquisition on the outputs of any model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from torch import Tensor

from balearn.acquisition import dispatch
from balearn.acquisition.arrays import as_features, as_labels, as_probs
from balearn.acquisition.dispatch import inputs_of
from balearn.base.errors import InputError
from balearn.base.plugins import name_callables
from balearn.settings.functions import FUNCTIONS, Function, resolve_function

Name = str | Callable[..., Any]
_BY_KEYWORD = {"labels", "target_probs", "target_features"}


def score(name: Name, probs: Any = None, features: Any = None, **options: Any) -> Any:
    """Rate each image of a pool. Higher is more informative.

    `probs` is [pool, samples, classes]; `features`, for the functions that need it, is
    [pool, width]. Returns [pool]: a tensor if given tensors, otherwise a NumPy array.
    """
    name, function = _resolve(name, options)
    if function.kind != "score":
        raise InputError(
            f"{name} builds a batch and does not rate images one by one; "
            f"use balearn.select({name!r}, k, ...)"
        )
    given = {"probs": probs, "features": features}
    inputs, _ = _prepare(name, function, given)
    return _like(dispatch.score(function, inputs), given)


def select(
    name: Name,
    k: int,
    probs: Any = None,
    features: Any = None,
    labelled_features: Any = None,
    seed: int = 0,
    **options: Any,
) -> Any:
    """Choose k distinct positions in a pool, best first, or all of a pool smaller than k.

    `probs` is [pool, samples, classes], `features` is [pool, width] and `labelled_features` is
    [labelled, width]; give those that the function needs. One of your own may also need the
    keywords `labels`, `target_probs` and `target_features`. Returns int64 positions: a tensor if
    given tensors, otherwise a NumPy array.
    """
    name, function = _resolve(name, options)
    if "learner" in function.needs:
        raise InputError(f"{name} asks for the learner, so it runs only in a Learner or a study")
    if "pixels" in function.needs:
        raise InputError(
            f"{name} works on raw pixels and their labels, not on a model's outputs, "
            "so it runs only in a study or a Learner"
        )
    for argument, value in (("k", k), ("seed", seed)):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
            raise InputError(f"{argument} must be a whole number, at least 0, not {value!r}")
    given = {"probs": probs, "features": features, "labelled_features": labelled_features}
    rest = dict(function.options)
    given |= {key: rest.pop(key, None) for key in inputs_of(function) if key in _BY_KEYWORD}
    function = replace(function, options=rest)
    inputs, pool = _prepare(name, function, given)
    return _like(dispatch.select(function, int(k), pool, inputs, int(seed)), given)


def _resolve(given: Name, options: Mapping[str, Any]) -> tuple[str, Function]:
    code: dict[str, Any] = {}
    name = name_callables(given, code)
    if isinstance(name, str) and name in FUNCTIONS:
        options = name_callables(options, code)  # its base score may be a callable
    return name, resolve_function(name, options, code)


def _prepare(
    name: str, function: Function, given: Mapping[str, Any]
) -> tuple[dict[str, Tensor], int]:
    """Checked tensors on one device, and the pool's size. Unneeded inputs are checked too."""
    inputs = {key: _checked(key, value) for key, value in given.items() if value is not None}
    if missing := [key for key in inputs_of(function) if key not in (*inputs, "labelled_features")]:
        raise InputError(f"{name} needs {' and '.join(missing)}")
    sizes = {key: len(inputs[key]) for key in ("probs", "features") if key in inputs}
    if not sizes:
        raise InputError(f"{name} needs probs or features, to know the pool's size")
    if len(set(sizes.values())) > 1:
        raise InputError(
            f"probs has {sizes['probs']} images but features has {sizes['features']}: "
            "their shapes must agree on the pool"
        )
    if "probs" in function.needs and "samples" not in function.needs:
        for key in {"probs", "target_probs"} & inputs.keys():
            inputs[key] = inputs[key].mean(dim=1, keepdim=True)
    if "labelled_features" in function.needs:
        features, labelled = inputs["features"], inputs.get("labelled_features")
        if labelled is None or len(labelled) == 0:
            labelled = features[:0]
        if labelled.shape[1] != features.shape[1]:
            raise InputError(
                f"features has width {features.shape[1]} but labelled_features has width "
                f"{labelled.shape[1]}: their shapes must agree"
            )
        inputs["labelled_features"] = labelled.to(features.dtype)
    device = next((v.device for v in given.values() if isinstance(v, Tensor)), "cpu")
    return {key: tensor.to(device) for key, tensor in inputs.items()}, max(sizes.values())


def _checked(key: str, value: Any) -> Tensor:
    if key == "labels":
        return as_labels(value)
    return as_probs(value) if key.endswith("probs") else as_features(key, value)


def _like(result: Tensor, given: Mapping[str, Any]) -> Any:
    return result if any(isinstance(v, Tensor) for v in given.values()) else result.numpy()
