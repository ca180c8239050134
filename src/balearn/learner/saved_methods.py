"""A saved model names its methods. The user's own code comes back through `balearn.load`."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from balearn.base import plugins
from balearn.base.errors import InputError
from balearn.learner.spec import LearnerSpec
from balearn.settings.records import Method

TO_PREDICT, TO_GO_ON = ("network", "trunk", "models"), ("functions", "recipe")


def check_options(spec: LearnerSpec) -> None:
    """Raises ValueError if JSON would change one, as it does infinity."""
    for method in _methods(spec).values():
        stored = method.model_dump(mode="json")["options"]
        if changed := [name for name, value in method.options.items() if stored[name] != value]:
            raise ValueError(f"{changed[0]} is {method.options[changed[0]]!r:.40}")


def given_code(
    path: Path,
    spec: LearnerSpec,
    callables: Collection[str],
    given: Mapping[str, Any],
    needed: Collection[str],
) -> dict[str, Any]:
    """The user's callables, under the names that the file has for them."""
    code, missing = {}, []
    for argument, option, name in _names(spec, callables):
        value = _part(given.get(argument), option)
        if not plugins.is_target(name):
            if value not in (None, name):
                raise InputError(
                    f"{path} has {argument}={name or None}, which loading cannot change"
                )
        elif isinstance(value, str) and plugins.is_target(value):
            plugins.search_in(Path.cwd())
            code[name] = plugins.load(value)
        elif callable(value):
            code[name] = value
        elif argument in needed:
            form = f"{{{option!r}: ...}}" if option else ""
            missing.append(f"{argument}={form} (it was {name})")
    if missing:
        raise InputError(f"{path} needs your own code: give balearn.load {' and '.join(missing)}")
    return code


def missing_code(spec: LearnerSpec, code: Collection[str]) -> list[str]:
    """The arguments of `balearn.load` that a model needs to go on learning, and has not had."""
    names = _names(spec, ())
    return [
        f"{argument}="
        for argument, _, name in names
        if plugins.is_target(name) and name not in code
    ]


def _methods(spec: LearnerSpec) -> dict[str, Method]:
    training = spec.training
    return {"models": training.model, "recipe": training.recipe, "functions": spec.function}


def _names(spec: LearnerSpec, callables: Collection[str]) -> Iterator[tuple[str, str | None, str]]:
    """Each argument with its method's name, and with each of its options that is code."""
    training = spec.training
    yield "network", None, training.network or ""
    yield "trunk", None, "" if training.network else training.trunk
    for argument, method in _methods(spec).items():
        yield argument, None, method.base
        for option, value in method.options.items():
            is_named = option != "trunk" and isinstance(value, str) and plugins.is_target(value)
            if is_named and (value in callables or option == "score"):
                yield argument, option, value


def _part(method: Any, option: str | None) -> Any:
    """Of a method as a Learner takes it: alone, or as a mapping with its options."""
    if isinstance(method, Mapping):
        return method.get(option) if option else method.get("base", method.get("name"))
    return None if option else method
