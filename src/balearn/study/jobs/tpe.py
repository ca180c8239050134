"""hyperopt's TPE, one trial at a time, so that a resumed search equals an unbroken one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import hyperopt
from hyperopt import hp

from balearn.settings.methods import Range


def _expression(name: str, values: Range) -> Any:
    if values.kind == "choice":
        return hp.choice(name, list(values.values or ()))
    assert values.low is not None and values.high is not None
    if values.kind == "log":
        return hp.loguniform(name, math.log(values.low), math.log(values.high))
    return hp.uniform(name, values.low, values.high)


def suggest(
    ranges: Mapping[str, Range], history: Sequence[Mapping[str, Any]], seed: int, random_trials: int
) -> dict[str, Any]:
    """The next hyperparameters, given each earlier trial's `hyperparameters` and `brier`."""
    space = {name: _expression(name, values) for name, values in ranges.items()}
    trials = hyperopt.Trials()
    for number, trial in enumerate(history):
        # hyperopt stores a choice as its position among the values.
        raw = {
            name: [choices.index(value) if (choices := ranges[name].values) else value]
            for name, value in trial["hyperparameters"].items()
        }
        misc = {"tid": number, "cmd": None, "idxs": {name: [number] for name in raw}, "vals": raw}
        failed = trial["brier"] is None
        result = (
            {"status": hyperopt.STATUS_FAIL}
            if failed
            else {"status": hyperopt.STATUS_OK, "loss": trial["brier"]}
        )
        (document,) = trials.new_trial_docs([number], [None], [result], [misc])
        trials.insert_trial_doc(document | {"state": hyperopt.JOB_STATE_DONE})
    trials.refresh()
    domain = hyperopt.Domain(lambda _: None, space)
    (proposal,) = hyperopt.tpe.suggest(
        [len(history)], domain, trials, seed, n_startup_jobs=random_trials
    )
    values = hyperopt.space_eval(
        space, {name: raw[0] for name, raw in proposal["misc"]["vals"].items()}
    )
    return {name: int(v) if ranges[name].values else float(v) for name, v in values.items()}
