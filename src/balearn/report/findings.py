"""Which differences count. Every test of a study is corrected together, so that the chance of
any false finding on the page is at most 5%, however many datasets it has."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from balearn.report.comparisons import Comparison, comparisons
from balearn.report.folder import Study
from balearn.report.questions import Kind
from balearn.report.ranks import Ranking, rankings
from balearn.report.statistics import ALPHA, holm

Outcome = Literal["better", "worse", "cannot tell"]


@dataclass(frozen=True)
class Finding:
    comparison: Comparison
    adjusted_p: float
    dataset_p: float  # adjusted for its dataset's comparisons alone
    outcome: Outcome


@dataclass(frozen=True)
class RankFinding:
    ranking: Ranking
    candidate: str
    p: float
    adjusted_p: float
    outcome: Outcome


@dataclass(frozen=True)
class Findings:
    gains: list[Finding]
    rankings: list[Ranking]
    ranks: list[RankFinding]

    def on(self, dataset: str) -> list[Finding]:
        return [found for found in self.gains if found.comparison.grid.dataset == dataset]

    def of_ranking(self, ranking: Ranking) -> dict[str, RankFinding]:
        return {found.candidate: found for found in self.ranks if found.ranking is ranking}

    def by_candidate(self) -> dict[tuple[Kind, str], list[Finding]]:
        """Each candidate's findings on every dataset and recipe, its worst gain first."""
        groups = defaultdict(list)
        for found in self.gains:
            groups[found.comparison.question, found.comparison.candidate].append(found)
        kinds = list(dict.fromkeys(kind for kind, _ in groups))
        return {
            key: sorted(groups[key], key=lambda found: found.comparison.gain.mean)
            for key in sorted(groups, key=lambda key: kinds.index(key[0]))
        }


@lru_cache(maxsize=1)  # many tables, figures and sentences ask about the same study
def findings(study: Study) -> Findings:
    families = [comparisons(study, dataset) for dataset in study.datasets]
    compared = [comparison for family in families for comparison in family]
    alone = [p for family in families for p in holm([c.gain.p_value for c in family])]
    ranked = rankings(study)
    rank_tests = [(r, name, p) for r in ranked for name, p in r.p_values().items()]
    adjusted = holm([c.gain.p_value for c in compared] + [p for _, _, p in rank_tests])
    gains = [
        Finding(comparison, p, dataset_p, _outcome(comparison.gain.mean, p))
        for comparison, p, dataset_p in zip(compared, adjusted, alone, strict=False)
    ]
    ranks = []
    for (ranking, name, own_p), p in zip(rank_tests, adjusted[len(compared) :], strict=True):
        places = ranking.mean_ranks
        ahead = places[str(ranking.question.baseline)].mean - places[name].mean
        ranks.append(RankFinding(ranking, name, own_p, p, _outcome(ahead, p)))
    return Findings(gains, ranked, ranks)


def _outcome(gain: float, adjusted_p: float) -> Outcome:
    if adjusted_p > ALPHA:
        return "cannot tell"
    return "better" if gain > 0 else "worse"
