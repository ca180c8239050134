"""`--only` and `--redo`: choosing some of a study's jobs by the names in its results."""

from collections.abc import Iterable, Mapping
from typing import Any

from balearn.base.errors import InputError, unknown_name
from balearn.study.plan.jobs import Plan

KEYS = ("dataset", "recipe", "model", "function", "run")

Names = dict[str, list[str]]


def names_in(choice: Any, option: str) -> Names:
    """From KEY=VALUE texts, or from a mapping of each key to a value or to several."""
    if isinstance(choice, Mapping):
        names = {str(key): _texts(values) for key, values in choice.items()}
    else:
        names = {}
        for text in _texts(() if choice is None else choice):
            key, equals, value = text.partition("=")
            if not equals:
                raise InputError(f"{option} takes KEY=VALUE, such as function=bald, not {text!r}")
            names.setdefault(key.strip(), []).append(value)
    if unknown := sorted(names.keys() - KEYS):
        raise InputError(f"{option}: {unknown_name('key', unknown[0], KEYS)}")
    return names


def _texts(given: Any) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(each) for each in (given if several else [given])]


def select(plan: Plan, names: Names, option: str) -> set[str]:
    """The cells, searches and timings that have, for each key given, one of its values."""
    for key, values in names.items():
        known = {str(entry.names[key]) for entry in plan.cells}
        if unknown := [value for value in values if value not in known]:
            raise InputError(f"{option}: {unknown_name(key, unknown[0], known)}")
    chosen = {
        entry.job
        for entry in (*plan.cells, *plan.searches, *plan.timings)
        if all(key in entry.names and str(entry.names[key]) in names[key] for key in names)
    }
    if not any(entry.job in chosen for entry in plan.cells):
        raise InputError(f"{option}: no cell of this study has all of these names")
    return chosen


def wanted_jobs(plan: Plan, only: Names) -> set[str]:
    return with_inputs(plan, select(plan, only, "only")) if only else set(plan.jobs)


def with_inputs(plan: Plan, chosen: Iterable[str]) -> set[str]:
    """The chosen jobs, and all that they need."""
    needed = {plan.jobs[name].output for name in chosen}
    for job in reversed(plan.jobs.values()):  # a job comes after its inputs
        if job.output in needed:
            needed.update(job.inputs)
    return {name for name, job in plan.jobs.items() if job.output in needed}


def with_dependents(plan: Plan, chosen: Iterable[str]) -> set[str]:
    """The chosen jobs, and all that is made from them."""
    changed = {plan.jobs[name].output for name in chosen}
    for job in plan.jobs.values():
        if not changed.isdisjoint(job.inputs):
            changed.add(job.output)
    return {name for name, job in plan.jobs.items() if job.output in changed}
