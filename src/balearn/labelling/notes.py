"""What each call tells the user about their images, their labels and when to stop."""

from collections.abc import Iterator

from balearn.base.wording import counted, some_of
from balearn.data.labels.reading import Labels
from balearn.labelling.learner import FOLDS, Learner, Trend


def about_inputs(learner: Learner, labels: Labels) -> Iterator[str]:
    album = learner.album
    copies = len(album.rows) - len(learner.everything)
    yield (
        f"{counted(len(album.rows), 'image')}{f', of which {copies:,} are copies' * bool(copies)}: "
        f"{len(learner.train):,} labelled, {len(labels.skipped):,} skipped, "
        f"{len(learner.pool):,} left."
    )
    if album.unreadable:
        listed = [f"{name}: {reason}" for name, reason in album.unreadable.items()]
        yield f"Left out, as unreadable ({len(listed):,}):\n  " + some_of(listed, 100, "\n  ")
    yield from labels.notices
    how = "pretrained and frozen" if album.trunk.pretrained else "trained from scratch"
    yield f"Trunk: {album.trunk.name}, {how}, {album.why_trunk}."
    if not album.trunk.pretrained and learner.options.settings.frugal.augment == "auto":
        kind = "photographs, which may be mirrored" if album.photographs else "digits or drawings"
        yield f"The images are augmented as {kind}; frugal.augment changes that."
    if learner.classes:
        counts = [f"{name} {learner.counts[name]:,}" for name in learner.classes]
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
