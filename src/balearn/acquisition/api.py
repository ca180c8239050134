"""`balearn.score` and `balearn.select`: acquisition on the outputs of any model."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from torch import Tensor

from balearn.acquisition import dispatch
from balearn.acquisition.arrays import as_features, as_probs
from balearn.acquisition.dispatch import inputs_of
from balearn.base.errors import InputError
from balearn.settings.functions import Function, resolve_function


def score(name: str, probs: Any = None, features: Any = None, **options: Any) -> Any:
    """Rate each image of a pool. Higher is more informative.

    `probs` is [pool, samples, classes]; `features`, for the functions that need it, is
    [pool, width]. Returns [pool]: a tensor if given tensors, otherwise a NumPy array.
    """
    function = resolve_function(name, options)
    if function.kind != "score":
        raise InputError(
            f"{name} builds a batch and does not rate images one by one; "
            f"use balearn.select({name!r}, k, ...)"
        )
    given = {"probs": probs, "features": features}
    inputs, _ = _prepare(name, function, given)
    return _like(dispatch.score(function, inputs), given)


def select(
    name: str,
    k: int,
    probs: Any = None,
    features: Any = None,
    labelled_features: Any = None,
    seed: int = 0,
    **options: Any,
) -> Any:
    """Choose k distinct positions in a pool, best first, or all of a pool smaller than k.

    `probs` is [pool, samples, classes], `features` is [pool, width] and `labelled_features` is
    [labelled, width]; give those that the function needs. Returns int64 positions: a tensor if
    given tensors, otherwise a NumPy array.
    """
    function = resolve_function(name, options)
    if "pixels" in function.needs:
        raise InputError(
            f"{name} works on raw pixels and their labels, not on a model's outputs, "
            "so it runs only in a study"
        )
    for argument, value in (("k", k), ("seed", seed)):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
            raise InputError(f"{argument} must be a whole number, at least 0, not {value!r}")
    given = {"probs": probs, "features": features, "labelled_features": labelled_features}
    inputs, pool = _prepare(name, function, given)
    return _like(dispatch.select(function, int(k), pool, inputs, int(seed)), given)


def _prepare(
    name: str, function: Function, given: Mapping[str, Any]
) -> tuple[dict[str, Tensor], int]:
    """Checked tensors on one device, and the pool's size. Unneeded inputs are checked too."""
    inputs = {
        key: as_probs(value) if key == "probs" else as_features(key, value)
        for key, value in given.items()
        if value is not None
    }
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
        inputs["probs"] = inputs["probs"].mean(dim=1, keepdim=True)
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


def _like(result: Tensor, given: Mapping[str, Any]) -> Any:
    return result if any(isinstance(v, Tensor) for v in given.values()) else result.numpy()
