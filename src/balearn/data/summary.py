"""Saying what was understood of a dataset, in sentences for the terminal and the report."""

from collections import Counter
from collections.abc import Sequence

from balearn.base.wording import counted, some_of
from balearn.settings.datasets import DatasetInfo

_LISTED_CLASSES = 100


def about_classes(info: DatasetInfo) -> str:
    counts = zip(info.classes, info.train_counts, info.test_counts, strict=True)
    listed = [f"{name} {train:,} + {test:,}" for name, train, test in counts]
    return (
        f"{len(listed):,} classes, with {sum(info.train_counts):,} training + "
        f"{sum(info.test_counts):,} test images: {some_of(listed, _LISTED_CLASSES)}."
    )


def about_shape(shape: Sequence[int], sizes: Counter[tuple[int, int]]) -> str:
    if len(shape) == 1:
        return f"Each row is {counted(shape[0], 'feature')}, used as they are."
    channels, height, width = shape
    own = f"of {len(sizes):,} sizes" if len(sizes) > 1 else "of {1}×{0}".format(*next(iter(sizes)))
    how = "kept at" if set(sizes) == {(height, width)} else f"{own} are resized to"
    colour = "grey" if channels == 1 else "colour"
    return f"Images {'are ' * (how == 'kept at')}{how} {width}×{height}, in 8-bit {colour}."
