"""The final table: the user's own label where there is one, and the model's elsewhere."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from balearn.labelling.assessment import Assessment, ClassScore, Predicted
from balearn.labelling.later import Strangeness
from balearn.labelling.session import Session
from balearn.learner import saving
from balearn.learner.learner import Learner


@dataclass(frozen=True)
class Labelled:
    table: pd.DataFrame  # a row for each file
    assessment: Assessment

    @property
    def by_class(self) -> pd.DataFrame:
        scores = self.assessment.by_class
        return pd.DataFrame(scores, columns=ClassScore._fields).set_index("label")

    @property
    def confusion(self) -> pd.DataFrame:
        labels = pd.Index(self.assessment.labels)
        counts = np.zeros((len(labels), len(labels)), int)
        for (answer, guess), count in self.assessment.confusion.items():
            counts[labels.get_loc(answer), labels.get_loc(guess)] = count
        return pd.DataFrame(counts, labels.rename("answer"), labels.rename("guess"))


def label_everything(
    session: Session,
    learner: Learner,
    max_error: float | None,
    probabilities: bool = False,
    strangeness: Strangeness | None = None,
) -> Labelled:
    pictures, rows = session.pictures, np.arange(session.pictures.count)
    found, classes = learner.predictions(at=rows), [str(name) for name in learner.classes_]
    probs = found.probs.cpu().numpy().clip(max=1).astype(float)
    labels, confidence = np.array(classes, object)[probs.argmax(axis=1)], probs.max(axis=1)
    # Among a model's own images, one in twenty is strange by definition, so none is marked.
    novelty, is_strange = strangeness or (learner.novelty(at=rows), np.zeros(len(rows), bool))
    is_near = session.is_near_a_label() if session.labels.checked else np.zeros(len(rows), bool)
    guesses = Predicted(
        classes, probs.argmax(axis=1), np.where(is_strange, -np.inf, confidence), is_near
    )
    assessment = Assessment(session.check(), guesses, pictures.row_of)

    review = pd.array([None if max_error is None else True] * len(rows), "boolean")
    if max_error is not None:
        review[assessment.pictures[assessment.promised(max_error)]] = False
    source, column = np.full(len(rows), "model", object), {c: i for i, c in enumerate(classes)}
    source[list(session.passed)] = "skipped"
    review[is_strange | (source == "skipped")] = True
    for row, label in session.known.items():
        labels[row], source[row] = label, "given"
        confidence[row] = probs[row, column[label]] if label in column else 0.0
    review[source == "given"] = False
    columns = {
        "label": labels.tolist(),
        "confidence": confidence,
        "epistemic": found.epistemic.tolist(),
        "aleatoric": found.aleatoric.tolist(),
        "source": source.tolist(),
        "review": review,
        "novelty": novelty,
    }
    if probabilities:
        columns |= {f"p:{name}": probs[:, number] for name, number in column.items()}
    table = pd.DataFrame(columns).iloc[list(session.rows.values())].reset_index(drop=True)
    table.insert(0, "path", as_paths(session.rows))
    return Labelled(table, assessment)


def save_model(learner: Learner, path: Path, unknown: np.ndarray | None = None) -> None:
    """With its labelled images, to learn from another folder. `unknown` rows stay unfamiliar."""
    state = learner.state
    memory = state.remembered(pixels=True)
    if unknown is not None and len(unknown):
        known = np.setdiff1d(np.arange(len(state.pool)), unknown)
        memory = replace(memory, familiar=state.familiar_among(known))
    saving.save(replace(state, memory=memory), path)


def as_paths(names: Iterable[str]) -> pd.Series:
    """As objects, since pandas's strings cannot hold a file name that is not Unicode."""
    return pd.Series(list(names), dtype=object)
