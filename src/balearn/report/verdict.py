"""The answers to the study's questions, in plain sentences."""

from dataclasses import dataclass

from balearn.report.comparisons import Comparison, Finding, GainSplit, findings, gain_splits
from balearn.report.folder import Grid, Study
from balearn.report.statistics import MOST_RUNS
from balearn.report.wording import interval, label_range, level, listing, plural, points, whole

_SAVED = {"n_train": "Training labels saved", "n_labels": "Labels saved (validation included)"}
_MOST_THRESHOLDS = 4  # the highest ones; the table has them all
_LEAST_SHARE = 0.05  # of the baseline's labels; a smaller saving or loss is left to the table


@dataclass(frozen=True)
class Answer:
    question: str
    scope: str  # the recipe, when the study has several
    headline: str
    details: str = ""


def verdict(study: Study, dataset: str) -> list[Answer]:
    found = findings(study, dataset)
    grids = study.grids_of(dataset)
    answers = []
    for question, ask in (("function", _functions), ("model", _models)):
        for grid in grids:
            own = [f for f in found if f.comparison.grid is grid]
            scope = f"{grid.recipe} recipe" if len(study.recipes) > 1 else ""
            answers.append(ask(study, scope, [f for f in own if f.comparison.question == question]))
    if recipes := [finding for finding in found if finding.comparison.question == "recipe"]:
        answers.append(_recipes(recipes, gain_splits(study, dataset)))
    return list(dict.fromkeys(answers))  # what holds for every recipe is said once


def _functions(study: Study, scope: str, found: list[Finding]) -> Answer:
    question = "Does each function beat random choice?"
    if found:
        return Answer(question, scope, _outcomes(found, "random choice"), _details(found))
    if study.random is None or len(study.functions) == 1:
        return Answer(question, "", "Not tested: that takes random and another function.")
    reason = "Not tested: no run has finished with both random and another function."
    return Answer(question, scope, reason)


def _models(study: Study, scope: str, found: list[Finding]) -> Answer:
    question = "Does being Bayesian help?"
    if found:
        return Answer(question, scope, _outcomes(found, f"{study.classical}"), _details(found))
    if study.classical is None or not any(model["bayesian"] for model in study.models.values()):
        return Answer(question, "", "Not tested: that takes classical and a Bayesian model.")
    reason = "Not tested: no run has finished with both classical and a Bayesian model."
    return Answer(question, scope, reason)


def _recipes(found: list[Finding], splits: list[GainSplit]) -> Answer:
    headline = _outcomes(found, f"the {found[0].comparison.baseline} recipe")
    ranges = dict.fromkeys(label_range(f.comparison.span, f.comparison.axis) for f in found)
    details = [f"Range compared: {'; '.join(ranges)}.", _details(found)]
    if splits:
        best = max(splits, key=lambda split: split.total.mean)
        details.append(
            f"At {label_range(best.span, best.axis)}, {best.grid.recipe} with {best.function} "
            f"differs from {best.baseline} with random choice by {points(best.total.mean)} points: "
            f"{points(best.from_recipe.mean)} from the recipe and "
            f"{points(best.from_choice.mean)} from the choice of images."
        )
    return Answer("Does the recipe matter?", "", headline, " ".join(filter(None, details)))


def _outcomes(found: list[Finding], baseline: str) -> str:
    names: dict[str, list[str]] = {"better": [], "worse": [], "cannot tell": []}
    for finding in sorted(found, key=lambda finding: -finding.comparison.gain.mean):
        names[finding.outcome].append(finding.comparison.candidate)
    better, worse, unsure = names.values()
    sentences = []
    if better:
        sentences.append(f"{listing(better)} {'beats' if len(better) == 1 else 'beat'} {baseline}.")
    if worse:
        verb = "is" if len(worse) == 1 else "are"
        sentences.append(f"{listing(worse)} {verb} worse than {baseline}.")
    if unsure:
        verb = "differs" if len(unsure) == 1 else "differ"
        sentences.append(f"We cannot tell whether {listing(unsure)} {verb} from {baseline}.")
    return " ".join(sentences)


def _details(found: list[Finding]) -> str:
    sentences = []
    if winners := [finding.comparison for finding in found if finding.outcome == "better"]:
        best = max(winners, key=lambda comparison: comparison.gain.mean)
        sentences.append(
            f"{best.candidate} gains {'most, ' * (len(winners) > 1)}{points(best.gain.mean)[1:]} "
            f"points of mean accuracy (95% interval {interval(best.gain, points)})."
        )
        sentences.append(_savings(best))
    if unsure := [finding for finding in found if finding.outcome == "cannot tell"]:
        sentences.append(_seen(unsure))
        leader = max((finding.comparison for finding in unsure), key=lambda c: c.gain.mean)
        if not winners and leader.gain.mean > 0:
            sentences.append(_savings(leader, f" by {leader.candidate}, perhaps by chance"))
        sentences.append(_what_would_settle(unsure))
    return " ".join(filter(None, sentences))


def _savings(comparison: Comparison, remark: str = "") -> str:
    savings = [
        f"{'at least ' * saving.at_least}{whole(saving.labels)} at {level(threshold)}"
        for threshold in comparison.grid.thresholds
        if (saving := comparison.saving(threshold))
        and abs(saving.share) >= _LEAST_SHARE
        and (saving.labels > 0 or not saving.at_least)
    ][-_MOST_THRESHOLDS:]
    return f"{_SAVED[comparison.saving_axis]}{remark}: {listing(savings)}." if savings else ""


def _seen(unsure: list[Finding]) -> str:
    """How large the undecided differences might be: often too small to care about."""
    gains = [finding.comparison.gain for finding in unsure]
    if len(gains) == 1:
        ends = f" (95% interval {interval(gains[0], points)})" if gains[0].interval else ""
        return f"The undecided gain is {points(gains[0].mean)} points{ends}."
    means = [gain.mean for gain in gains]
    text = f"The undecided gains run from {points(min(means))} to {points(max(means))} points"
    if bounds := [end for gain in gains for end in gain.interval or ()]:
        text += f", with 95% intervals inside {points(min(bounds))} to {points(max(bounds))}"
    return f"{text}."


def _what_would_settle(unsure: list[Finding]) -> str:
    tested = [finding for finding in unsure if finding.comparison.gain.runs > 1]
    if not tested:
        return "One run shows nothing of how runs vary: a test takes at least 2, and 5 is usual."
    tested.sort(key=lambda finding: finding.runs_needed or MOST_RUNS + 1)
    counts = (
        f"{whole(f.runs_needed)} for {f.comparison.candidate}"
        if f.runs_needed
        else f"over {MOST_RUNS:,} for {f.comparison.candidate}"
        for f in tested
    )
    return f"Total runs that would probably settle it: {listing(counts, most=5)}."


def conditions(study: Study, grid: Grid) -> str:
    """What a grid's numbers rest on, beyond its training labels."""
    protocol = study.protocols[grid.dataset, grid.recipe]
    runs = len({run for runs in grid.pairs.values() for run in runs})
    most = max(curve["n_train"][-1] for runs in grid.pairs.values() for curve in runs.values())
    validation, searched = protocol["validation"], protocol["search_labels"]
    sentences = [
        f"{plural(runs, 'run')} to {whole(most)} training labels"
        + (
            f", which is {whole(most + validation)} with validation."
            if validation
            else ", with no validation set."
        ),
        f"The hyperparameter search saw {whole(searched)} labels."
        if searched
        else "There was no hyperparameter search.",
    ]
    if protocol["pretrained"]:
        sentences.append(
            f"Pretraining was used: the trunk, {protocol['trunk']}, learned from other data."
        )
    return " ".join(sentences)
