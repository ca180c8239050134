"""The thesis's conclusions on MNIST, and the rules by which its grid judges each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from claims import gap

from balearn.report.curves import Curve, Runs, Span
from balearn.report.statistics import NO_LIMITS, Estimate, estimate

Pairs = Mapping[tuple[str, str], Runs]  # by model and function
Measure = Callable[[Curve], float]

MODELS = ("classical", "mcdo", "vgdo", "bbb")
ACTIVE = ("least_confident", "margin", "entropy", "bald")
SHARED = ("random", "least_confident", "margin", "entropy")  # those that every model has
# In the thesis, `random` passes 85% at about 130 labels, and `margin` 90% at about 160.
FEW, AROUND_90, MANY, ALL = (20, 150), (100, 200), (400, 500), (20, 500)
ALIKE = 1.0  # points; at 95%, this is worth about a quarter more labels


def accuracy(span: Span) -> Measure:
    """The mean over the rounds in `span`, in points."""

    def measure(curve: Curve) -> float:
        inside = (span[0] <= curve["n_train"]) & (curve["n_train"] <= span[1])
        return 100 * float(curve["accuracy"][inside].mean())

    return measure


def _fading(curve: Curve) -> float:
    return accuracy(AROUND_90)(curve) - accuracy(MANY)(curve)


def _calibration(curve: Curve) -> float:
    return -100 * gap(curve)


@dataclass(frozen=True)
class Conclusion:
    """That `better` leads `worse`, on average over `among`: models, or else functions."""

    text: str
    better: tuple[str, ...]
    worse: tuple[str, ...]
    among: tuple[str, ...]
    span: Span | None
    measure: Measure | None = None  # in place of accuracy over `span`
    alike: bool = False  # it says instead that neither leads

    def lead(self, pairs: Pairs) -> Estimate | None:
        """Paired by run, over the runs that have every cell."""
        measure = self.measure or accuracy(self.span)
        sides = [
            [[pairs.get(pair, {}) for pair in _pairs(side, other)] for other in self.among]
            for side in (self.better, self.worse)
        ]
        cells = [runs for side in sides for group in side for runs in group]

        def mean(side: list[list[Runs]], run: int) -> float:
            return np.mean([np.mean([measure(runs[run]) for runs in group]) for group in side])

        whole = sorted(set.intersection(*map(set, cells)))
        leads = [mean(sides[0], run) - mean(sides[1], run) for run in whole]
        return estimate(leads, NO_LIMITS) if len(leads) > 1 else None

    def outcome(self, lead: Estimate | None) -> str:
        if lead is None:
            return "undecided"
        low, high = lead.interval
        if self.alike:
            holds, fails = low > -ALIKE and high < ALIKE, low > ALIKE or high < -ALIKE
        else:
            holds, fails = low > 0, high < 0
        return "confirmed" if holds else "contradicted" if fails else "undecided"


def _pairs(names: Iterable[str], other: str) -> list[tuple[str, str]]:
    pairs = product([other], names) if other in MODELS else product(names, [other])
    return [pair for pair in pairs if pair != ("classical", "bald")]


def _having(function: str) -> tuple[str, ...]:
    return MODELS[1:] if function == "bald" else MODELS


def _about_functions() -> Iterator[Conclusion]:
    margin, random, classical = ("margin",), ("random",), ("classical",)
    rivals = tuple(name for name in ACTIVE if name != "margin")
    yield Conclusion("Active learning beats `random`", ACTIVE, random, MODELS, MANY)
    yield Conclusion("It does so with `classical` too", ACTIVE, random, classical, MANY)
    for name in ACTIVE:
        yield Conclusion(f"`{name}` comes to beat `random`", (name,), random, _having(name), MANY)
    yield Conclusion("At first, `margin` is not behind `random`", margin, random, MODELS, FEW)
    for name in rivals:
        text = f"At first, `random` beats `{name}`"
        yield Conclusion(text, random, (name,), _having(name), FEW)
    for name in rivals:
        yield Conclusion(f"`margin` beats `{name}`", margin, (name,), _having(name), ALL)
    text = "`margin` leads those three by more around 90% than later"
    yield Conclusion(text, margin, rivals, MODELS, None, _fading)
    for better, worse in [("margin", "least_confident"), ("least_confident", "entropy")]:
        text = f"With `classical`, `{better}` beats `{worse}`"
        yield Conclusion(text, (better,), (worse,), classical, ALL)


def _about_models() -> Iterator[Conclusion]:
    every, dropouts, bbb = ("random", *ACTIVE), ("mcdo", "vgdo"), ("bbb",)
    for name in MODELS[1:]:
        yield Conclusion(f"`classical` beats `{name}`", ("classical",), (name,), SHARED, ALL)
    yield Conclusion("`mcdo` and `vgdo` are alike", ("mcdo",), ("vgdo",), every, ALL, alike=True)
    yield Conclusion(
        "At first, with `margin`, `bbb` beats those two", bbb, dropouts, ("margin",), FEW
    )
    yield Conclusion("Later, those two beat `bbb`", dropouts, bbb, every, MANY)
    yield Conclusion("They do so with `random` too", dropouts, bbb, ("random",), MANY)
    for name, word in [("vgdo", "best"), ("mcdo", "worst")]:
        others = tuple(model for model in MODELS if model != name)
        sides = ((name,), others) if word == "best" else (others, (name,))
        text = f"`{name}` is calibrated {'better' if word == 'best' else 'worse'} than the others"
        yield Conclusion(text, *sides, SHARED, ALL, _calibration)


CONCLUSIONS = {"functions": [*_about_functions()], "models": [*_about_models()]}
