"""The results page's tables, in Markdown."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from claims import CLAIMS, Claim, Figure, accuracies, accuracy_at, gap
from experiment import Experiment

from balearn.report.curves import Runs
from balearn.report.statistics import NO_LIMITS, estimate
from balearn.report.tables.overview import methods_by_datasets
from balearn.report.tables.table import to_markdown

_TABLE_COLUMNS, _TABLE_ROWS = 5, 9
_BELIEVED_FROM = 50  # labels
_RESAMPLES = 2000


def markdown(header: Iterable[str], rows: Iterable[Iterable[str]], align: str) -> str:
    rule = [{"l": "---", "r": "--:"}[side] for side in align]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, rule, *rows])


def _spread(count: int, most: int) -> np.ndarray:
    """Evenly spaced positions, from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def shown(figure: Figure | None, style: str) -> str:
    if figure is None or figure.mean is None:
        return "" if figure is None else "not every run"
    ends = " to ".join(format(end, style) for end in figure.interval or ())
    return (format(figure.mean, style) + f" ({ends})" * bool(ends)).replace("-", "−")


def judged(root: Path, claim: Claim) -> tuple[str, Figure | None, str]:
    """The outcome, our figure, and the experiment that gave it or that would."""
    for name in claim.experiments:
        if figure := Experiment(root / "results/published" / name).figure(claim):
            holds = figure.mean is not None and claim.holds(figure, claim.theirs)
            return "reproduced" if holds else "missed", figure, name
    return "not run", None, claim.experiments[min(1, len(claim.experiments) - 1)]


def claims_table(root: Path) -> str:
    rows = []
    for source, claims in CLAIMS.items():
        for claim in claims:
            outcome, ours, name = judged(root, claim)
            figures = format(claim.theirs, claim.style), shown(ours, claim.style)
            runs, mark = str(ours.runs) if ours else "", "**" * bool(ours)
            rows.append([source, claim.text, *figures, runs, mark + outcome + mark, f"`{name}`"])
    header = ["Source", "Claim", "Theirs", "Ours", "Runs", "Outcome", "Experiment"]
    return markdown(header, rows, "llrrrll")


def titles(experiment: Experiment) -> dict[tuple[str, ...], list[str]]:
    """Each curve's function, after whatever else tells it from the others."""
    columns = list(zip(*experiment.curves, strict=True))
    varied = [place for place, names in enumerate(columns[:-1]) if len(set(names)) > 1]
    return {key: [*(key[place] for place in varied), key[-1]] for key in experiment.curves}


def points_table(experiment: Experiment) -> str:
    """Accuracy at a few points of each curve."""
    curves = [curve for runs in experiment.curves.values() for curve in runs.values()]
    sizes = np.unique(np.concatenate([curve["n_train"] for curve in curves])).astype(int)
    sizes = sizes[_spread(len(sizes), _TABLE_COLUMNS)]
    rows = []
    for key, names in titles(experiment).items():
        runs = experiment.curves[key]
        figures = (shown(accuracy_at(key, size, {key: runs}), ".1f") for size in sizes)
        rows.append([", ".join(f"`{name}`" for name in names), str(len(runs)), *figures])
    header = ["Accuracy, %", "Runs", *(f"At {size:,}" for size in sizes)]
    return markdown(header, rows, "l" + "r" * (len(header) - 1))


def accuracy_table(experiment: Experiment) -> str:
    """With the curves' figure."""
    alt, name = "Test accuracy against training labels", experiment.folder.name
    image = f'\n<img src="../../docs/figures/{name}.png" width="560" alt="{alt}">\n'
    return points_table(experiment) + image


def gap_table(experiment: Experiment) -> str:
    curves = [curve for runs in experiment.curves.values() for curve in runs.values()]
    rows = []
    for number in _spread(len(curves[0]["n_train"]), _TABLE_ROWS):
        labels = curves[0]["n_train"][number]
        values = [
            (1 - c["accuracy"][number], c["pool_uncertainty"][number], gap(c, labels))
            for c in curves
        ]
        rows.append([f"{labels:,.0f}", *(f"{mean:.4f}" for mean in np.mean(values, axis=0))])
    return markdown(["Labels", "Test error", "Pool uncertainty", "Gap up to here"], rows, "rrrr")


def _accuracy(runs: Runs, labels: int) -> str:
    return shown(Figure.of(estimate([*accuracies(runs, labels).values()], (0, 100))), ".1f")


def _lead(ours: Runs, theirs: Runs, labels: int) -> str:
    first, second = accuracies(ours, labels), accuracies(theirs, labels)
    leads = [first[run] - second[run] for run in first.keys() & second.keys()]
    return shown(Figure.of(estimate(leads, NO_LIMITS)), "+.1f")


def labels_to_match(chosen: Runs, random: Runs, labels: int) -> np.ndarray:
    """Where the mean curve of `random` meets `chosen` at `labels`, and the interval's ends.

    The interval is from resampling runs in pairs. Infinity is past the last round.
    """
    wanted, sizes = accuracies(chosen, labels), next(iter(random.values()))["n_train"]
    runs = sorted(wanted.keys() & random.keys())
    gaps = np.array([100 * random[run]["accuracy"] - wanted[run] for run in runs])

    def crossing(rows: np.ndarray) -> float:
        best_so_far = np.maximum.accumulate(rows.mean(axis=0))
        return float(np.interp(0, best_so_far, sizes, right=np.inf))

    draws = np.random.default_rng(0).choice(gaps, (_RESAMPLES, len(gaps)))
    ends = np.quantile([*map(crossing, draws)], [0.025, 0.975], method="nearest")
    return np.array([crossing(gaps), *ends])


def confidence_gap(runs: Runs) -> float:
    """Mean confidence less accuracy, in points, at the number of labels where it is widest."""
    sizes = next(iter(runs.values()))["n_train"]
    gaps = np.mean([1 - c["test_uncertainty"] - c["accuracy"] for c in runs.values()], axis=0)
    return 100 * max(gaps[sizes >= _BELIEVED_FROM], key=abs)


def choice_table(experiment: Experiment) -> str:
    """`gp` with `variance_reduction` beside the others, with a column for each dataset."""
    cells, columns = experiment.cells, {}
    for dataset in dict.fromkeys(cell[0] for cell in cells):
        chosen, head = cells[dataset, "gp", "variance_reduction"], cells[dataset, "mcdo", "margin"]
        sizes = next(iter(chosen.values()))["n_train"]
        labels = 100 if sizes[0] < 100 else 500
        column = columns[dataset] = {
            f"Accuracy at {labels}, %: `gp`, `variance_reduction`": _accuracy(chosen, labels),
            "`mcdo`, `margin`": _accuracy(head, labels),
            "The first one's lead, points": _lead(chosen, head, labels),
        }
        if random := cells.get((dataset, "gp", "random")):
            counts = labels_to_match(chosen, random, labels)
            texts = [f"{n:,.0f}" if np.isfinite(n) else f"over {sizes[-1]:,.0f}" for n in counts]
            column["`gp`, `random`"] = _accuracy(random, labels)
            column["Random labels to match the first"] = "{} ({} to {})".format(*texts)
        for name, runs in {"chosen": chosen, "random": random}.items():
            if runs:
                widest = Figure(confidence_gap(runs), None, len(runs))
                column[f"Widest confidence gap, {name} labels"] = shown(widest, "+.1f")
    rows = [[title, *(each[title] for each in columns.values())] for title in column]
    return markdown([f"{len(chosen)} runs", *columns], rows, "l" + "r" * len(columns))


def methods_table(experiment: Experiment) -> str:
    """The report's own table of methods by datasets, from the kept rounds of one model."""
    _, note, _, rows = to_markdown(methods_by_datasets(experiment.study)).split("\n\n")
    return f"{rows}\n{note}\n"


def recipes_table(experiment: Experiment) -> str:
    """The frugal recipe's lead over each other one, in the last round."""
    curves, rows = {key[:2]: runs for key, runs in experiment.curves.items()}, []
    others = sorted({recipe for _, recipe in curves} - {"frugal"}, reverse=True)
    for dataset in dict.fromkeys(dataset for dataset, _ in curves):
        labels = next(iter((ours := curves[dataset, "frugal"]).values()))["n_train"][-1]
        rows.append([f"`{dataset}`", _accuracy(ours, labels)])
        for other in others:
            rows[-1] += [_accuracy(curves[dataset, other], labels)]
            rows[-1] += [_lead(ours, curves[dataset, other], labels)]
    header = [f"Accuracy at {labels:.0f}, %", "`frugal`"]
    header += [title for other in others for title in (f"`{other}`", "`frugal`'s lead")]
    return markdown(header, rows, "l" + "r" * (len(header) - 1))
