"""The settings of the report."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from balearn.base.errors import InputError, unknown_name
from balearn.settings.section import Listed, Name, Real, Section


class Baseline(Section):
    """A model, a function, or one model with one function."""

    model: Name | None = None
    function: Name | None = None


class Report(Section):
    """How results are shown. Changing these never retrains."""

    baseline: Name | Baseline | None = None
    """What the verdict compares with: a function, a model, or one pair, as in
    `{model: mcdo, function: margin}`. Null is `random` for functions and `classical` for models."""
    metric: Literal["accuracy", "balanced_accuracy", "nll", "ece"] = "accuracy"
    """What the verdict compares: `accuracy`, `balanced_accuracy`, `nll` (negative log-likelihood)
    or `ece` (expected calibration error). Lower is better for the last two."""
    thresholds: Annotated[list[Annotated[Real, Field(gt=0, le=1)]], Listed] | None = None
    """Accuracies, as fractions, to count labels to; null suits the dataset."""
    figures: bool = True
    """Draw figures; false leaves the tables and the page."""

    @field_validator("baseline", mode="before")
    @classmethod
    def _one_name_or_pair(cls, value: Any) -> Any:
        """One plain message, where the union would give one for each of its members."""
        if value is None or isinstance(value, Baseline):
            return value
        parts = value if isinstance(value, Mapping) else {"function": value}
        names = [name for name in parts.values() if name is not None]
        are_names = names and all(type(name) in (str, int) and name != "" for name in names)
        if not are_names or parts.keys() - Baseline.model_fields.keys():
            raise ValueError("should be one name, or {model: NAME, function: NAME}")
        return value


def check_baseline(report: Report, pairs: Collection[tuple[str, str]]) -> None:
    """Refuse a baseline that is ambiguous, or not among the study's (model, function) pairs."""
    resolve_baseline(report, pairs)


def resolve_baseline(report: Report, pairs: Collection[tuple[str, str]]) -> Baseline:
    """The model and the function that `report.baseline` names. What it leaves open is None."""
    models = list(dict.fromkeys(model for model, _ in pairs))
    functions = list(dict.fromkeys(function for _, function in pairs))
    chosen = report.baseline or Baseline()
    if isinstance(chosen, str):
        if chosen in models and chosen in functions:
            raise InputError(
                f"report.baseline: {chosen!r} is both a model and a function; "
                f"write {{model: {chosen}}} or {{function: {chosen}}}"
            )
        _check_among("model or function", chosen, functions + models)
        return Baseline(model=chosen) if chosen in models else Baseline(function=chosen)
    _check_among("model", chosen.model, models)
    _check_among("function", chosen.function, functions)
    if chosen.model and chosen.function and (chosen.model, chosen.function) not in pairs:
        partners = ", ".join(dict.fromkeys(m for m, f in pairs if f == chosen.function))
        raise InputError(
            f"report.baseline: the study does not run {chosen.model} with {chosen.function}; "
            f"it runs {chosen.function} with: {partners}"
        )
    return chosen


def _check_among(kind: str, name: str | None, known: list[str]) -> None:
    if name is not None and name not in known:
        raise InputError(
            f"report.baseline must be one that the study runs: {unknown_name(kind, name, known)}"
        )
