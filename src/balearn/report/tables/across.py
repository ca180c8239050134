"""What holds across datasets: ranks, wins and worst cases."""

from collections import Counter

from balearn.report.findings import findings
from balearn.report.folder import Study
from balearn.report.ranks import Ranking
from balearn.report.tables.table import NOTHING, Entry, Table, shown, spread, with_interval
from balearn.report.wording import p_value, plural, whole


def ranks(study: Study) -> Table:
    table = Table(
        "ranks",
        "Mean ranks",
        f"Methods are ranked by mean {study.metric.name} along the learning curve, on each dataset "
        "in each run, and 1 is best. The 95% interval is over runs. The finding and p compare a "
        "method's mean rank with the baseline's, and allow for all of the study's tests (Holm). "
        "Only methods and runs with results on every dataset are ranked.",
        [
            *("question", "candidate", "baseline", "finding"),
            *with_interval("mean_rank"),
            *("datasets", "runs", "p", "holm_p", "metric"),
        ],
    )
    for ranking in findings(study).rankings:
        question, tested = ranking.question, findings(study).of_ranking(ranking)
        header = [question.kind.capitalize(), "Finding", "Mean rank", "p"]
        block = table.block(None, _title(ranking), header, 2)
        for name, rank in ranking.mean_ranks.items():
            test = tested.get(name)
            table.record(
                *(question.kind, name, question.baseline, test and test.outcome, *spread(rank)),
                *(len(ranking.datasets), ranking.runs, test and test.p, test and test.adjusted_p),
                study.metric.column,
            )
            untested = Entry("baseline" if name == question.baseline else "not tested")
            block.add(
                name,
                Entry(test.outcome, strong=test.outcome != "cannot tell") if test else untested,
                shown(rank, "{:.2f}".format),
                p_value(test.adjusted_p) if test else NOTHING,
            )
    return table


def _title(ranking: Ranking) -> str:
    size = f"{plural(len(ranking.datasets), 'dataset')} and {plural(ranking.runs, 'run')}"
    return f"{ranking.question.kind.capitalize()}s, over {size}"


def pairwise_wins(study: Study) -> Table:
    table = Table(
        "pairwise_wins",
        "Pairwise wins",
        f"How often the row has a better mean {study.metric.name} along its learning curve than "
        "the column, on the same dataset in the same run. A tie is half a win. This is not a test.",
        ["question", "candidate", "opponent", "wins", "contests", "share_won", "metric"],
    )
    for ranking in findings(study).rankings:
        kind, (wins, played) = ranking.question.kind, ranking.win_counts
        block = table.block(None, _title(ranking), [kind.capitalize(), *ranking.names], 1)
        for name, row_wins, row_played in zip(ranking.names, wins, played, strict=True):
            entries = []
            for opponent, won, count in zip(ranking.names, row_wins, row_played, strict=True):
                entries.append(Entry(f"{won:g} of {count}") if count else NOTHING)
                if count:
                    table.record(kind, name, opponent, won, count, won / count, study.metric.column)
            block.add(name, *entries)
    return table


def worst_case(study: Study) -> Table:
    outcomes = ["better", "cannot tell", "worse"]
    table = Table(
        "worst_case",
        "Worst cases",
        f"Each method's least gain over its baseline on any dataset: the "
        f"{study.metric.gain_meaning}, with its 95% interval. The least of several noisy gains "
        "tends to lie below the truth. The last columns count its findings.",
        [
            *("question", "candidate", "baseline", "dataset", "recipe", "finding"),
            *with_interval("gain"),
            *("better", "cannot_tell", "worse", "metric"),
        ],
    )
    found = findings(study)
    if len({finding.comparison.grid.dataset for finding in found.gains}) < 2:
        return table
    header = ["Comparison", "Worst on", "Gain there", *map(str.capitalize, outcomes)]
    block = table.block(None, "", header, 2)
    for group in found.by_candidate().values():
        c, tally = group[0].comparison, Counter[str](finding.outcome for finding in group)
        counts = [tally[outcome] for outcome in outcomes]
        table.record(
            *(c.question, c.candidate, c.baseline, c.grid.dataset, c.grid.recipe),
            *(group[0].outcome, *spread(c.gain), *counts, study.metric.column),
        )
        gain = shown(c.gain, study.metric.signed)
        block.add(f"{c.candidate} against {c.baseline}", c.grid.title, gain, *map(whole, counts))
    return table
