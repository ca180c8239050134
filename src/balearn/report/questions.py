"""What a study asks: who is compared with whom, and which of their cells are partners."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from balearn.report.curves import Span, common_span
from balearn.report.folder import Curve, Grid, Runs, Study

Kind = Literal["function", "model", "pair", "recipe"]
Match = tuple[int, Curve, Curve]  # a run, the candidate's curve in it, and the baseline's
Side = dict[str, Runs]  # a method's cells, by what a partner must share: its model or function


@dataclass(frozen=True)
class Question:
    kind: Kind
    baseline: str | None  # None if the study lacks the usual one, and names no other
    candidates: list[str]

    def sides(self, grid: Grid) -> dict[str, Side]:
        """Every method of this kind that has a finished cell."""
        if self.kind == "function":
            return {function: grid.of_function(function) for function in grid.functions}
        if self.kind == "model":
            return {model: grid.of_model(model) for model in grid.models}
        return {pair_name(*pair): {"": runs} for pair, runs in grid.pairs.items()}


def questions(study: Study) -> list[Question]:
    """Those asked within each recipe. The one whose baseline the settings name comes first."""
    named = study.baseline
    if named.model and named.function:
        pairs = (pair_name(cell["model"], cell["function"]) for cell in study.record["cells"])
        return [_among("pair", pair_name(named.model, named.function), pairs)]
    # Unless a model is named, the question is whether being Bayesian helps.
    rivals = (name for name, model in study.models.items() if named.model or model["bayesian"])
    functions = _among("function", study.baseline_function, study.functions)
    models = _among("model", study.baseline_model, rivals)
    models_first = named.model or len(study.functions) == 1 < len(study.models)
    return [models, functions] if models_first else [functions, models]


def _among(kind: Kind, baseline: str | None, names: Iterable[str]) -> Question:
    return Question(kind, baseline, [name for name in dict.fromkeys(names) if name != baseline])


def pair_name(model: str, function: str) -> str:
    return f"{model} with {function}"


def match(ours: Mapping[Any, Runs], theirs: Mapping[Any, Runs]) -> list[Match]:
    return [
        (run, curve, theirs[key][run])
        for key, runs in ours.items()
        for run, curve in runs.items()
        if run in theirs.get(key, {})
    ]


def span_of(matches: list[Match], axis: str = "n_train") -> Span | None:
    return common_span((curve for _, *both in matches for curve in both), axis) if matches else None


def mean_by_run(values: Iterable[tuple[int, float]]) -> dict[int, float]:
    """A run's cells share their initial labels and weights, so together they count as one."""
    runs = defaultdict(list)
    for run, value in values:
        runs[run].append(value)
    return {run: sum(group) / len(group) for run, group in runs.items()}
