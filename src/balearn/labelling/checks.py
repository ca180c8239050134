"""What can be said of how labelling is going: the trend, and the labels to doubt."""

from dataclasses import dataclass

import numpy as np

from balearn.base.seeds import derive_seed
from balearn.labelling.session import Session
from balearn.learner.learner import Learner

FOLDS = 5
_FOLD_HASTE = 3
_MOST_HELD_BACK = 20
_COMPARED = 2000  # images on which predictions are compared


@dataclass(frozen=True)
class Trend:
    """What a random few of the labels did when they were added last."""

    added: int
    changed: float  # the share of predictions


def fit_with_trend(session: Session) -> tuple[Learner, Trend | None]:
    """Train on most of the labels, then go on with all, as a study's next round would."""
    order = _in_random_order(session)
    last_of_its_class = set({session.given[row]: row for row in order}.values())
    spare = [row for row in order if row not in last_of_its_class]
    held_back = set(spare[: min(_MOST_HELD_BACK, max(1, len(order) // 5))])
    learner = session.teach(session.learner("first", "all"), without=held_back)
    if not held_back:
        return learner, None
    # Rows are in the order of a hash, so the first are a random sample.
    rows = session.unlabelled if len(session.unlabelled) else np.arange(len(session.pool))
    before = learner.predict(at=rows[:_COMPARED])
    after = session.teach(learner).predict(at=rows[:_COMPARED])
    return learner, Trend(len(held_back), float((before != after).mean(dtype=np.float32)))


def cross_validate(session: Session) -> dict[int, np.ndarray]:
    """By row, the probabilities from a model that did not train on it, where there can be one.

    A network learns its own training labels by heart, wrong ones included.
    """
    # Class by class, so that every fold leaves each class a label to train on.
    order = sorted(_in_random_order(session), key=session.given.__getitem__)
    order = [row for row in order if session.counts[session.given[row]] > 1]
    probs = dict[int, np.ndarray]()
    for fold in range(min(FOLDS, len(order))):
        held = order[fold::FOLDS]
        learner = session.teach(session.learner(f"fold {fold}", haste=_FOLD_HASTE), set(held))
        probs |= dict(zip(held, learner.predict_proba(at=held), strict=True))
    return probs


def _in_random_order(session: Session) -> list[int]:
    random = np.random.default_rng(derive_seed(session.options.settings.seed, "order"))
    return np.array(list(session.given))[random.permutation(len(session.given))].tolist()
