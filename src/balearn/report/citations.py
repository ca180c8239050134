"""A methods paragraph for a paper, and BibTeX for what the study used."""

import re
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from balearn.report.conditions import batches, scenario
from balearn.report.findings import findings
from balearn.report.folder import Study
from balearn.report.glossary import terms
from balearn.report.questions import questions
from balearn.report.tables.formats import latex_text
from balearn.report.wording import listing, plural, sentences

_DATASETS = {
    "mnist": "lecun1998gradient",
    "cifar10": "krizhevsky2009learning",
    "digits": "kaynak1995methods",
}


@dataclass(frozen=True)
class Reference:
    mention: str  # in a sentence
    bibtex: str


@cache
def references() -> dict[str, Reference]:
    """By key. In the file, a comment above each entry says how a sentence mentions it."""
    text = (files("balearn.report") / "reference" / "references.bib").read_text(encoding="utf-8")
    entries = re.findall(r"^% (.+)\n(@\w+\{(\w+),\n(?: .*\n)+\})", text, re.MULTILINE)
    return {key: Reference(mention, bibtex) for mention, bibtex, key in entries}


@dataclass
class _Bibliography:
    keys: dict[str, None] = field(default_factory=dict)  # in the order of first mention

    def cite(self, name: str, *keys: str) -> str:
        self.keys |= dict.fromkeys(keys)
        mentions = "; ".join(references()[key].mention for key in keys)
        return f"{name} ({mentions})" if keys else name


def methods(study: Study) -> tuple[str, str]:
    """The paragraph, and the entries that it mentions."""
    used = _Bibliography()
    version = study.record["versions"].get("balearn", "")
    paragraph = sentences(
        f"We ran the study with {sentences('balearn', version)}, on "
        f"{used.cite('Snakemake', 'moelder2021sustainable')}.",
        _design(study, used),
        _analysis(study, used),
    )
    own = (
        "@misc{balearn,\n"
        "  author = {{The balearn developers}},\n"
        "  title = {{balearn}: {Bayesian} active learning for image classification},\n"
        + (f"  note = {{Version {latex_text(version)}}},\n" if version else "")
        + "}"
    )
    return paragraph, "\n\n".join([own, *(references()[key].bibtex for key in used.keys)])


def _design(study: Study, used: _Bibliography) -> str:
    datasets = [
        used.cite(name, *_DATASETS.get(info["source"], "").split())
        for name, info in study.datasets.items()
    ]
    named = {
        kind: f"{kind if len(found) > 1 else kind[:-1]} "
        + listing((used.cite(term.name, *term.sources) for term in found), most=len(found))
        for kind in ("models", "functions", "recipes")
        if (found := terms(study, kind))
    }
    cells, loop = study.record["cells"], study.settings["loop"]
    finished = sum(cell["finished"] for cell in cells)
    pretrained = [study.title(*key) for key in study.protocols if study.pretrained(*key)]
    searched = any(protocol["search_labels"] for protocol in study.protocols.values())
    return sentences(
        f"On {listing(datasets, len(datasets))}, we used the {named['models']}, the acquisition "
        f"{named['functions']}, and the training {named['recipes']}.",
        *(scenario(f"The dataset {name}", info) for name, info in study.datasets.items()),
        f"Pretrained weights were used for {'; '.join(pretrained)}." if pretrained else "",
        f"Hyperparameters were searched with {used.cite('TPE', 'bergstra2011algorithms')}."
        if searched
        else "",
        f"Each combination had {plural(study.settings['runs'], 'run')}, paired by their seeds, "
        f"with a budget of {loop['budget']:,} training labels in {batches(loop['batch'])}.",
        *(
            f"The function {name} took {batches(function['batch'])}."
            for name, function in study.functions.items()
            if function.get("batch")
        ),
        f"Only {finished:,} of the {len(cells):,} learning curves were finished."
        if finished < len(cells)
        else "",
    )


def _analysis(study: Study, used: _Bibliography) -> str:
    found, name = findings(study), study.metric.name
    if not any(finding.comparison.gain.runs > 1 for finding in found.gains):
        return "No difference was tested."
    if study.metric.column == "ece":
        name = used.cite(name, "naeini2015obtaining")
    kinds = {finding.comparison.question for finding in found.gains}
    rivals = [f"{q.kind}s with {q.baseline}" for q in questions(study) if q.kind in kinds]
    rivals += [f"recipes with {study.baseline_recipe}"] * ("recipe" in kinds)
    unequal = any(finding.comparison.shared_counts for finding in found.gains)
    return sentences(
        f"We compared {listing(rivals)}, by the mean test {name} along the learning curve"
        + (", at the counts of labels that both curves measured." if unequal else "."),
        "Differences were averaged within each run, and given a two-sided t test over runs.",
        "Ranks were averaged over the datasets within each run, and a difference in mean rank had "
        "to pass both a permutation test and a t test over runs."
        if found.ranks
        else "",
        f"All tests were corrected together by {used.cite('Holm’s method', 'holm1979simple')}, "
        "at 5%.",
    )
