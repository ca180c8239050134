"""What each call tells the user about their images, their labels and their model."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from balearn.base.wording import counted, some_of
from balearn.labelling import sentences
from balearn.labelling.predictions import Labelled
from balearn.labelling.session import Session
from balearn.learner.learner import Learner
from balearn.settings.frugal import MOST_DISAGREEMENT

_LISTED, _IN_A_MATRIX = 30, 12  # classes
NO_CHECK = (
    "The accuracy is not known. To measure it, label the random sample that `suggest --check` "
    "gives, and pass it with the other labels."
)
LOOK_SHUFFLED = (
    "Warning: a model trained on most of these labels predicts the others hardly better than "
    "chance. Do they belong to these images, and not to older ones of the same names?"
)
_TITLES = ["In the check", "Found (recall)", "Right when guessed (precision)"]
_CHANGES = {
    "digits": "bending, as for pen strokes",
    "photographs": "turns, zooms, mirroring, changes of light",
    "unmirrored": "turns, zooms, changes of light",
    "shift": "shifts",
    "mirror": "mirroring",
    "light": "changes of light",
}


def about_inputs(session: Session) -> Iterator[str]:
    pool, labels = session.pool, session.labels
    copies = len(session.rows) - session.pictures.count
    of_which = f", of which {copies:,} are copies. Without those:" if copies else ":"
    checked = f"{len(labels.checked):,} checked, " * bool(labels.checked)
    yield (
        f"{counted(len(session.rows), 'image')}{of_which} {len(session.own):,} labelled, "
        f"{checked}{len(labels.skipped):,} skipped, {len(session.open):,} left."
    )
    if pool.unreadable:
        listed = [f"{name}: {reason}" for name, reason in pool.unreadable.items()]
        yield f"Left out, as unreadable ({len(listed):,}):\n  " + some_of(listed, 100, "\n  ")
    yield from pool.notices
    yield from labels.notices
    if session.classes:
        counts = [f"{name} {session.counts[name]:,}" for name in session.classes]
        whose = ", the saved model's included" * bool(session.pictures.remembered)
        yield f"Labels by class{whose}: {', '.join(counts)}."


def about_choices(choices: Mapping[str, Any]) -> Iterator[str]:
    """What the recipe made of the images, if it trained on them and not on features."""
    if (name := choices.get("augmentation", "noise")) == "noise":
        return
    changes = ", ".join(_CHANGES.get(part, part) for part in name.split("+"))
    yield f"Augmentation: {changes}. frugal.augment changes that."
    if "disagreement" in choices:
        share, found = choices["trusted_share"], choices["disagreement"]
        used = f"it used {share:.0%} of the network's guesses" if share else "off"
        yield (
            f"Self-training: {used}. Images that look alike are guessed differently {found:.0%} "
            f"as often as any two are, and it stops above {MOST_DISAGREEMENT:.0%}. "
            "frugal.trusted_share changes that."
        )


def about_results(labelled: Labelled, max_error: float | None) -> Iterator[str]:
    assessment = labelled.assessment
    if sentence := sentences.about_accuracy(assessment):
        yield " ".join(
            [f"The model's labels are {sentence}.", *sentences.about_classes(assessment)]
        )
        yield from _about_each_class(labelled)
    elif not assessment.open_rows:
        yield "Every image has an answer of yours, so the model had none to label."
    elif not assessment.answers:
        yield NO_CHECK
    yield from sentences.findings(assessment)
    if max_error is not None:
        yield sentences.about_promise(assessment, max_error)


def _about_each_class(labelled: Labelled) -> Iterator[str]:
    scores = sorted(
        labelled.assessment.by_class, key=lambda s: 2 if pd.isna(s.recall) else s.recall
    )
    cells = [[score.answers, *sentences.about_a_class(score)] for score in scores]
    table = pd.DataFrame(cells, [score.label for score in scores], _TITLES)
    more = f"\nand {len(table) - _LISTED:,} more" * (len(table) > _LISTED)
    listed = table[:_LISTED].to_string()
    yield f"Each class, the most missed first, with 95% intervals:\n{listed}{more}"
    if len(scores) <= _IN_A_MATRIX:
        matrix = labelled.confusion.rename_axis(index=None, columns=None).to_string()
        yield f"The check's answers (rows) by the model's guesses (columns):\n{matrix}"


def about_saving(learner: Learner) -> str:
    what = "features" if learner.state.pool.preparation.frozen else "small copies"
    return (
        f"The saved model holds {what} of the {len(learner.labels):,} labelled images, to learn "
        "from more, and features of a sample of the others, to notice unfamiliar ones."
    )
