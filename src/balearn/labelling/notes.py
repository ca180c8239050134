"""What each call tells the user about their images, their labels and their model."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from balearn.base.plugins import is_target
from balearn.base.wording import counted, some_of
from balearn.labelling import sentences
from balearn.labelling.check import Measured
from balearn.labelling.session import Session, Trainer
from balearn.settings.frugal import MOST_DISAGREEMENT
from balearn.settings.methods import find_model

NO_CHECK = (
    "The accuracy is not known. To measure it, label the random sample that `suggest --check` "
    "gives, and pass it with the other labels."
)
LOOK_SHUFFLED = (
    "Warning: a model trained on most of these labels predicts the others hardly better than "
    "chance. Do they belong to these images, and not to older ones of the same names?"
)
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
    copies = len(session.rows) - len(pool)
    of_which = f", of which {copies:,} are copies" * bool(copies)
    checked = f"{len(labels.checked):,} checked, " * bool(labels.checked)
    yield (
        f"{counted(len(session.rows), 'image')}{of_which}: {len(session.given):,} labelled, "
        f"{checked}{len(labels.skipped):,} skipped, {len(session.open):,} left."
    )
    if pool.unreadable:
        listed = [f"{name}: {reason}" for name, reason in pool.unreadable.items()]
        yield f"Left out, as unreadable ({len(listed):,}):\n  " + some_of(listed, 100, "\n  ")
    yield from pool.notices
    yield from labels.notices
    if session.classes:
        counts = [f"{name} {session.counts[name]:,}" for name in session.classes]
        yield f"Labels by class: {', '.join(counts)}."


def about_trunk(trainer: Trainer) -> str:
    trunk = trainer.trunk
    how = "pretrained and frozen" if trunk.pretrained else "trained from scratch"
    how = "your own" if is_target(trunk.name) else how
    model = trainer.options.methods(trunk)[0]
    if not trunk.pretrained and not find_model(model.method.base).has_network:
        return f"Trunk: none. {model.name} sees only thumbnails, unless a trunk is pretrained."
    return f"{'Network' if trunk.whole else 'Trunk'}: {trunk.name}, {how}, {trainer.why_trunk}."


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


def about_check(measured: Measured, classes: Collection[str]) -> Iterator[str]:
    if sentence := sentences.about_accuracy(measured):
        yield f"The model's labels are {sentence}."
    elif not measured.answers:
        yield NO_CHECK
    yield from sentences.caveats(measured, classes)
