"""The tables and figures that set a whole grid beside the thesis's."""

from collections import Counter
from itertools import islice

import numpy as np
from claims import MOST_LABELS, Figure, gap
from conclusions import ACTIVE, CONCLUSIONS, MODELS, Pairs
from experiment import Experiment
from tables import markdown, shown

from balearn.report import published
from balearn.report.curves import Curve, Runs, labels_to_reach, reach
from balearn.report.figures import diagnostics, learning
from balearn.report.figures.drawing import LineStyles, Plot
from balearn.report.statistics import ALPHA, FRACTION, estimate, holm, mean_by_run

THRESHOLDS = (0.8, 0.85, 0.9, 0.95)


def _pairs(experiment: Experiment) -> Pairs:
    order = [*MODELS, "random", *ACTIVE]
    pairs = {cell[1:]: runs for cell, runs in experiment.cells.items()}
    return dict(sorted(pairs.items(), key=lambda item: [*map(order.index, item[0])]))


def conclusions_table(experiment: Experiment) -> str:
    pairs = _pairs(experiment)
    leads = {each: each.lead(pairs) for kind in CONCLUSIONS.values() for each in kind}
    tested = [each for each, lead in leads.items() if lead and not each.alike]
    corrected = dict(zip(tested, holm([leads[each].p_value for each in tested]), strict=True))
    tables = []
    for kind, conclusions in CONCLUSIONS.items():
        rows = []
        for each in conclusions:
            outcome, lead = each.outcome(leads[each]), leads[each]
            if outcome != "undecided":
                outcome = f"**{outcome}**" + " †" * (corrected.get(each, 0) > ALPHA)
            span = "{} to {}".format(*each.span) if each.span else ""
            rows.append([each.text, span, shown(lead and Figure.of(lead), "+.2f"), outcome])
        header = [f"The thesis, on {kind}", "Labels", "Lead, points", "Outcome"]
        tables.append(markdown(header, rows, "lrrl"))
    return "\n".join(tables)


def least_labels(runs: Runs, threshold: float) -> float:
    """The mean, where a run that fell short counts as needing one more round."""
    counts = [
        labels_to_reach(curve, threshold) or 2 * curve["n_train"][-1] - curve["n_train"][-2]
        for curve in runs.values()
    ]
    return float(np.mean(counts))


def labels_table(experiment: Experiment) -> str:
    rows = []
    for (model, function), runs in _pairs(experiment).items():
        wanted = {"dataset": "mnist", "model": model, "function": function}
        theirs = {
            float(row["accuracy"]): row["training_labels"]
            for row in published.read("thesis-labels-to-accuracy", **wanted)
        }
        rows.append([f"`{model}`", f"`{function}`"])
        for threshold in THRESHOLDS:
            found, least = reach(runs, threshold), least_labels(runs, threshold)
            ours = f"{least:.0f} or more; {found.reached} of {found.runs}"
            ours = shown(Figure.of(found.labels), ".0f") if found.labels else ours
            mark = "**" * (least > MOST_LABELS * int(theirs[threshold]))
            rows[-1] += [mark + ours + mark, f"*{theirs[threshold]}*"]
    header = [title for level in THRESHOLDS for title in (f"To {level:.0%}", "*Thesis*")]
    return markdown(["Model", "Function", *header], rows, "ll" + "r" * len(header))


def _too_unsure(curve: Curve) -> float:
    return float(np.mean(curve["pool_uncertainty"] > 1 - curve["accuracy"]))


def calibration_table(experiment: Experiment) -> str:
    measures = {
        "Gap, pool": (gap, ".4f"),
        "Gap, test set": (lambda c: gap(c | {"pool_uncertainty": c["test_uncertainty"]}), ".4f"),
        "Binned ECE": (lambda curve: curve["ece"].mean(), ".4f"),
        "Rounds too unsure": (_too_unsure, ".0%"),
    }
    rows = []
    for model in MODELS:
        cells = [runs for pair, runs in _pairs(experiment).items() if pair[0] == model]
        (theirs,) = published.read("thesis-calibration-gap", dataset="mnist", model=model)
        rows.append([f"`{model}`", f"*{float(theirs['gap']):.4f}*"])
        for measure, style in measures.values():
            means = mean_by_run((run, measure(c)) for runs in cells for run, c in runs.items())
            rows[-1].append(shown(Figure.of(estimate([*means.values()], FRACTION)), style))
    return markdown(["Model", "*Thesis, to 5,000 labels*", *measures], rows, "lrrrrr")


def sources_table(experiment: Experiment) -> str:
    cells = experiment.rounds.query("round == 0")
    rows = []
    for (commit, precision), part in cells.groupby(["commit", "precision"], observed=True):
        runs = ", ".join(
            f"{count} of run {run}" for run, count in sorted(Counter(part.run).items())
        )
        rows.append([commit, f"`{precision}`", f"{len(part)}: {runs}"])
    return markdown(["Commit", "`precision`", "Cells"], rows, "lll")


def plots(experiment: Experiment) -> list[Plot]:
    """The report's own learning curves and calibration plot."""
    study = experiment.study
    (grid,), styles = study.grids, LineStyles.of(study)
    curves = islice(learning.plots(study, grid, styles), 2)
    return [*curves, next(diagnostics.calibration_plots(study, grid, styles))]
