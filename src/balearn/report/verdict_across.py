"""What holds across a study's datasets, in plain sentences."""

from balearn.report.findings import Findings, findings
from balearn.report.folder import Study
from balearn.report.ranks import Ranking
from balearn.report.verdict import Answer, outcome_sentences, rival_name
from balearn.report.wording import listing, plural, sentences

_MOST_FIGURES = 8  # in one sentence
_BY_RANK = {  # for one candidate, and for several
    "better": ("ranks above", "rank above"),
    "worse": ("ranks below", "rank below"),
    "cannot tell": ("differs in rank from", "differ in rank from"),
}


def across_datasets(study: Study) -> list[Answer]:
    found = findings(study)
    return [_ranked(study, found, ranking) for ranking in found.rankings]


def _ranked(study: Study, found: Findings, ranking: Ranking) -> Answer:
    question, metric, tested = ranking.question, study.metric, found.of_ranking(ranking)
    outcomes = {name: tested[name].outcome for name in ranking.mean_ranks if name in tested}
    if outcomes:
        headline = outcome_sentences(outcomes, rival_name(question), _BY_RANK)
    elif ranking.can_decide:
        headline = "Not tested: no baseline was run beside the others on every dataset."
    else:
        size = f"{plural(len(ranking.names), question.kind)} in {plural(ranking.runs, 'run')}"
        headline = f"We cannot tell from ranks: with {size}, any order could be chance."
    headline = sentences(_everywhere(study, found, ranking), headline)
    places = (f"{name} {rank.mean:.1f}" for name, rank in ranking.mean_ranks.items())
    groups = found.by_candidate()
    keys = [(question.kind, name) for name in ranking.mean_ranks]
    worst = [
        f"{c.candidate} {metric.with_unit(metric.signed(c.gain.mean))} ({c.grid.title})"
        for c in (groups[key][0].comparison for key in keys if key in groups)
    ]
    details = sentences(
        f"Mean ranks, where 1 is best: {listing(places, _MOST_FIGURES)}.",
        f"Worst gains over {rival_name(question)}: {listing(worst, _MOST_FIGURES)}."
        if worst
        else "",
    )
    return Answer(f"How do the {question.kind}s rank on {metric.name}?", "", headline, details)


def _everywhere(study: Study, found: Findings, ranking: Ranking) -> str:
    """This takes no test of its own, and can hold where ranks are too coarse to decide."""
    winners = [
        name
        for (kind, name), group in found.by_candidate().items()
        if kind == ranking.question.kind
        and sum(finding.outcome == "better" for finding in group) == len(study.protocols)
    ]
    verb = "beats" if len(winners) == 1 else "beat"
    rival = rival_name(ranking.question)
    return f"{listing(winners)} {verb} {rival} on every dataset." if winners else ""
