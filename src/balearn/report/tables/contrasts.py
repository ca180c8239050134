"""The comparisons behind the verdict."""

from collections.abc import Iterator
from typing import Any

from balearn.report.comparisons import Comparison, gain_splits, pair_comparisons
from balearn.report.findings import Finding, findings
from balearn.report.folder import Grid, Study
from balearn.report.savings import Saving, counted_axis, counted_metric, savings
from balearn.report.tables.table import NOTHING, Entry, Table, shown, spread, with_interval
from balearn.report.wording import label_range, level, p_value, plural, whole

_SIDES = ["dataset", "recipe", "question", "candidate", "baseline"]
_SPAN = ["counted", "from_labels", "to_labels"]
_SAVING = ["accuracy", "labels_saved", "share_saved", "at_least", "passed_at_start"]
_COUNTED = {"n_train": "training_labels", "n_labels": "all_labels"}
_SAVED = (
    "A dash means that the candidate did not get there in every run; ≥ means that the baseline did "
    "not, and counts with the labels that it had. “At the start” counts the runs in which either "
    "was there before acquiring anything."
)


def comparisons(study: Study) -> Table:
    metric = study.metric
    tests = ["p", "holm_p", "runs_needed"]
    table = Table(
        "comparisons",
        "Comparisons",
        f"The gain is the {metric.gain_meaning}, paired by run. Its 95% interval stands alone, "
        "while p and the finding allow for all of the study's tests (Holm), so an interval can "
        "exclude zero without a finding.",
        [
            *_SIDES,
            "finding",
            *with_interval("gain"),
            "runs",
            *tests,
            *_SPAN,
            "metric",
            "dataset_holm_p",
        ],
    )
    for grid, group in _findings_by_grid(study):
        header = ["Comparison", "Finding", "Gain", "Runs", "p"]
        block = table.block(grid.dataset, grid.title, header, 2)
        for finding in group:
            c = finding.comparison
            own, adjusted, alone = (
                (c.gain.p_value, finding.adjusted_p, finding.dataset_p)
                if c.gain.runs > 1
                else (None, None, None)
            )
            # runs_needed stays empty: it would rest on a gain that is too uncertain to call.
            table.record(
                *(*_sides(c), finding.outcome, *spread(c.gain), c.gain.runs, own, adjusted, None),
                *(_COUNTED[c.axis], *c.span, metric.column, alone),
            )
            shared = f", at {plural(c.shared_counts, 'shared count')}" if c.shared_counts else ""
            block.add(
                Entry(_title(c), label_range(c.span, c.axis) + shared),
                Entry(finding.outcome, strong=finding.outcome != "cannot tell"),
                shown(c.gain, metric.signed),
                whole(c.gain.runs),
                NOTHING if adjusted is None else p_value(adjusted),
            )
    return table


def labels_saved(study: Study) -> Table:
    metric = counted_metric(study)
    table = Table(
        "labels_saved",
        "Labels saved",
        f"How many fewer training labels than the baseline reach each {metric.name}, on average, "
        f"and that as a share of the baseline's. {_SAVED}",
        [*_SIDES, "counted", *_SAVING, "metric"],
    )
    for grid, group in _findings_by_grid(study):
        header = ["Comparison", *map(level, grid.thresholds)]
        block = table.block(grid.dataset, grid.title, header, 1)
        for c in (finding.comparison for finding in group):
            axis = counted_axis(c)
            title = Entry(_title(c), "validation included" if axis == "n_labels" else "")
            block.add(
                title, *_savings(study, table, c, (*_sides(c), _COUNTED[axis]), metric.column)
            )
    return table


def by_pair(study: Study) -> Table:
    metric = study.metric
    table = Table(
        "comparisons_by_pair",
        "Comparisons, pair by pair",
        "Each function with one model, and each model with one function: the "
        f"{metric.gain_meaning}, with its 95% interval, and the labels saved to reach each "
        f"{counted_metric(study).name}. Nothing here is corrected or tested. {_SAVED}",
        [*_SIDES, "within", *with_interval("gain"), "runs", *_SAVING, "metric"],
    )
    for grid in study.grids:
        header = ["Comparison", "With", "Gain", *map(level, grid.thresholds)]
        block = table.block(grid.dataset, grid.title, header, 2)
        for c in pair_comparisons(study, grid):
            keys = *_sides(c), c.within, *spread(c.gain), c.gain.runs
            saved = _savings(study, table, c, keys, metric.column)
            block.add(_title(c), c.within or "", shown(c.gain, metric.signed), *saved)
    return table


def recipe_gains(study: Study) -> Table:
    parts = [c for part in ("total", "from_recipe", "from_choice") for c in with_interval(part)]
    metric, usual = study.metric, study.baseline_function
    table = Table(
        "recipe_gains",
        "Recipe or choice of images",
        f"The gain over the baseline recipe with {usual}: the {metric.gain_meaning}, with 95% "
        f"intervals. The recipe's part is its gain with {usual} too, and includes its first batch "
        "and any pretraining. The rest comes from the function.",
        ["dataset", "recipe", "function", "baseline_recipe", *parts, "runs", *_SPAN, "metric"],
    )
    header = ["Recipe", "Function", "Against", "Total", "From the recipe", "From the choice"]
    for dataset in study.datasets:
        block = table.block(dataset, dataset, header, 3)
        for split in gain_splits(study, dataset):
            gains = split.total, split.from_recipe, split.from_choice
            table.record(
                *(dataset, split.grid.recipe, split.function, split.baseline),
                *(value for gain in gains for value in spread(gain)),
                *(split.total.runs, _COUNTED[split.axis], *split.span, metric.column),
            )
            against = Entry(split.baseline, label_range(split.span, split.axis))
            entries = (shown(gain, metric.signed) for gain in gains)
            block.add(split.grid.recipe, split.function, against, *entries)
    return table


def _findings_by_grid(study: Study) -> Iterator[tuple[Grid, list[Finding]]]:
    for grid in study.grids:
        yield grid, [found for found in findings(study).gains if found.comparison.grid is grid]


def _sides(c: Comparison) -> tuple[str, ...]:
    return c.grid.dataset, c.grid.recipe, c.question, c.candidate, c.baseline


def _title(c: Comparison) -> str:
    return f"{c.candidate} against {c.baseline}"


def _savings(
    study: Study, table: Table, comparison: Comparison, keys: tuple[Any, ...], metric: str
) -> list[Entry]:
    """Record the saving at each threshold, and return how to show them."""
    found = savings(study, comparison)
    for threshold, saving in found.items():
        values = saving.labels, saving.share, saving.at_least, saving.passed_at_start
        table.record(*keys, threshold, *values, metric)
    return list(map(_saving_entry, found.values()))


def _saving_entry(saving: Saving) -> Entry:
    early = [f"{saving.passed_at_start} at the start"] * bool(saving.passed_at_start)
    if saving.labels is None or saving.share is None:
        return Entry(NOTHING.text, "".join(early))
    bound = "≥ " if saving.at_least else ""
    return Entry(bound + whole(saving.labels), "; ".join([f"{whole(100 * saving.share)}%", *early]))
