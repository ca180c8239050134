"""What each call tells the user about their images, their labels and when to stop."""

from collections.abc import Iterator

from balearn.base.plugins import is_target
from balearn.base.wording import counted, some_of
from balearn.data.labels.reading import Labels
from balearn.labelling.checks import FOLDS, Trend
from balearn.labelling.session import Session


def about_inputs(session: Session, labels: Labels) -> Iterator[str]:
    pool, trunk = session.pool, session.trunk
    copies = len(session.rows) - len(pool)
    of_which = f", of which {copies:,} are copies" * bool(copies)
    yield (
        f"{counted(len(session.rows), 'image')}{of_which}: {len(session.given):,} labelled, "
        f"{len(labels.skipped):,} skipped, {len(session.unlabelled):,} left."
    )
    if pool.unreadable:
        listed = [f"{name}: {reason}" for name, reason in pool.unreadable.items()]
        yield f"Left out, as unreadable ({len(listed):,}):\n  " + some_of(listed, 100, "\n  ")
    yield from pool.notices
    yield from labels.notices
    how = "pretrained and frozen" if trunk.pretrained else "trained from scratch"
    how = "your own" if is_target(trunk.name) else how
    yield f"{'Network' if trunk.whole else 'Trunk'}: {trunk.name}, {how}, {session.why_trunk}."
    if not trunk.pretrained and session.options.recipe.method.options.get("augment") == "auto":
        kind = "photographs, which may be mirrored" if pool.photographs else "digits or drawings"
        yield f"The images are augmented as {kind}; frugal.augment changes that."
    if session.classes:
        counts = [f"{name} {session.counts[name]:,}" for name in session.classes]
        yield f"Labels by class: {', '.join(counts)}."


def about_trend(trend: Trend | None) -> str:
    if trend is None:
        return "With one label a class, it is too early to say how much the predictions change."
    return (
        f"Predictions still change by {trend.changed:.1%}: that share moved to another class when "
        f"{counted(trend.added, 'label')}, held back at random, went in last. Further training "
        "alone moves some, so consider stopping once this has not fallen for a few rounds."
    )


def about_accuracy(right: int, checked: int) -> str:
    return (
        f"In {FOLDS}-fold cross-validation, the model agrees with {right:,} of {checked:,} given "
        f"labels ({right / checked:.0%}). That is not its accuracy on the folder: actively chosen "
        "labels are not a random sample, and are mostly the hard cases. To measure that, check a "
        "random sample of the predictions."
    )
