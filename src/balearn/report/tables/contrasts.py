"""The comparisons behind the verdict."""

from collections.abc import Iterator
from typing import Any

from balearn.report.comparisons import Comparison, Finding, findings, gain_splits, pair_comparisons
from balearn.report.folder import Grid, Study
from balearn.report.statistics import MOST_RUNS
from balearn.report.tables.table import NOTHING, Entry, Table, shown, spread, with_interval
from balearn.report.wording import label_range, level, points, whole

_SIDES = ["dataset", "recipe", "question", "candidate", "baseline"]
_SPAN = ["counted", "from_labels", "to_labels"]
_SAVING = ["accuracy", "labels_saved", "share_saved", "at_least"]
_COUNTED = {"n_train": "training_labels", "n_labels": "all_labels"}
_SAVED = (
    "A dash means that the candidate did not get there in every run; ≥ means that the baseline did "
    "not, and counts with the labels that it had."
)


def comparisons(study: Study) -> Table:
    table = Table(
        "comparisons",
        "Comparisons",
        "The gain is in mean test accuracy along the learning curve, in percentage points, paired "
        "by run. Its 95% interval stands alone, while p and the finding allow for all of the "
        "dataset's comparisons (Holm), so an interval can exclude zero without a finding.",
        [*_SIDES, "finding", *with_interval("gain"), "runs", "p", "holm_p", "runs_needed", *_SPAN],
    )
    header = ["Comparison", "Finding", "Gain", "Runs", "p", "Runs to settle"]
    for grid, group in _findings_by_grid(study):
        block = table.block(grid.dataset, grid.title, header, 2)
        for finding in group:
            c, p = finding.comparison, finding.adjusted_p
            tests = (c.gain.p_value, p) if c.gain.runs > 1 else (None, None)
            table.record(
                *(*_sides(c), finding.outcome, *spread(c.gain), c.gain.runs, *tests),
                *(finding.runs_needed, _COUNTED[c.axis], *c.span),
            )
            block.add(
                Entry(_title(c), label_range(c.span, c.axis)),
                Entry(finding.outcome, strong=finding.outcome != "cannot tell"),
                shown(c.gain, points),
                whole(c.gain.runs),
                NOTHING if c.gain.runs == 1 else "< 0.001" if p < 0.001 else f"{p:.3f}",
                _runs_to_settle(finding),
            )
    return table


def _runs_to_settle(finding: Finding) -> Entry:
    if finding.outcome != "cannot tell" or finding.comparison.gain.runs == 1:
        return NOTHING
    return Entry(whole(finding.runs_needed) if finding.runs_needed else f"> {MOST_RUNS:,}")


def labels_saved(study: Study) -> Table:
    table = Table(
        "labels_saved",
        "Labels saved",
        "How many fewer training labels than the baseline reach each accuracy, on average, and "
        f"that as a share of the baseline's. {_SAVED}",
        [*_SIDES, "counted", *_SAVING],
    )
    for grid, group in _findings_by_grid(study):
        header = ["Comparison", *map(level, grid.thresholds)]
        block = table.block(grid.dataset, grid.title, header, 1)
        for c in (finding.comparison for finding in group):
            title = Entry(_title(c), "validation included" if c.saving_axis == "n_labels" else "")
            block.add(title, *_savings(table, c, *_sides(c), _COUNTED[c.saving_axis]))
    return table


def by_pair(study: Study) -> Table:
    table = Table(
        "comparisons_by_pair",
        "Comparisons, pair by pair",
        "Each function with one model, and each model with one function: the gain in points with "
        f"its 95% interval, and the labels saved. Nothing here is corrected or tested. {_SAVED}",
        [*_SIDES, "within", *with_interval("gain"), "runs", *_SAVING],
    )
    for grid in study.grids:
        header = ["Comparison", "With", "Gain", *map(level, grid.thresholds)]
        block = table.block(grid.dataset, grid.title, header, 2)
        for c in pair_comparisons(study, grid):
            saved = _savings(table, c, *_sides(c), c.within, *spread(c.gain), c.gain.runs)
            block.add(_title(c), c.within or "", shown(c.gain, points), *saved)
    return table


def recipe_gains(study: Study) -> Table:
    parts = [c for part in ("total", "from_recipe", "from_choice") for c in with_interval(part)]
    table = Table(
        "recipe_gains",
        "Recipe or choice of images",
        "The gain over the baseline recipe with random choice, in points of mean accuracy with 95% "
        "intervals. The recipe's part is its gain with random choice too, and includes its first "
        "batch and any pretraining. The rest comes from the function.",
        ["dataset", "recipe", "function", "baseline_recipe", *parts, "runs", *_SPAN],
    )
    header = ["Recipe", "Function", "Against", "Total", "From the recipe", "From the choice"]
    for dataset in study.datasets:
        block = table.block(dataset, dataset, header, 3)
        for split in gain_splits(study, dataset):
            gains = split.total, split.from_recipe, split.from_choice
            table.record(
                *(dataset, split.grid.recipe, split.function, split.baseline),
                *(value for gain in gains for value in spread(gain)),
                *(split.total.runs, _COUNTED[split.axis], *split.span),
            )
            against = Entry(split.baseline, label_range(split.span, split.axis))
            block.add(
                split.grid.recipe, split.function, against, *(shown(g, points) for g in gains)
            )
    return table


def _findings_by_grid(study: Study) -> Iterator[tuple[Grid, list[Finding]]]:
    for dataset in study.datasets:
        found = findings(study, dataset)
        for grid in study.grids_of(dataset):
            yield grid, [finding for finding in found if finding.comparison.grid is grid]


def _sides(c: Comparison) -> tuple[str, ...]:
    return c.grid.dataset, c.grid.recipe, c.question, c.candidate, c.baseline


def _title(c: Comparison) -> str:
    return f"{c.candidate} against {c.baseline}"


def _savings(table: Table, comparison: Comparison, *keys: Any) -> list[Entry]:
    """Record the saving at each threshold after `keys`, and return how to show them."""
    entries = []
    for threshold in comparison.grid.thresholds:
        if saving := comparison.saving(threshold):
            table.record(*keys, threshold, saving.labels, saving.share, saving.at_least)
            bound = "≥ " if saving.at_least else ""
            entries.append(Entry(bound + whole(saving.labels), f"{whole(100 * saving.share)}%"))
        else:
            table.record(*keys, threshold, None, None, None)
            entries.append(NOTHING)
    return entries
