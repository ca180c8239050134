"""The stored size, split sizes and thresholds that suit a user's dataset."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median_low

from balearn.base.errors import InputError

MAX_SIDE = 1024
_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def stored_size(
    sizes: Counter[tuple[int, int]], image_size: int | None, max_side: int
) -> tuple[int, int]:
    """Height and width: the images' own if they share a small one, and otherwise a square."""
    if image_size is not None:
        if not 1 <= image_size <= MAX_SIDE:
            raise InputError(f"the image size must be from 1 to {MAX_SIDE}, not {image_size}")
        return image_size, image_size
    side = median_low(max(size) for size in sizes.elements())
    if len(sizes) == 1 and side <= max_side:
        return next(iter(sizes))
    return min(side, max_side), min(side, max_side)


def split_sizes(train_counts: Sequence[int]) -> tuple[int, int]:
    """Initial and validation labels: MNIST's 20 and 100, unless classes are many or small."""
    classes, typical = len(train_counts), median_low(train_counts)
    initial = max(1, min(max(2, math.ceil(20 / classes)), typical // 10))
    validation = max(1, min(max(2, math.ceil(100 / classes)), typical // 5))
    # A class gives what it has, to the initial set first.
    return (
        sum(min(initial, count) for count in train_counts),
        sum(min(validation, max(0, count - initial)) for count in train_counts),
    )


def thresholds(test_counts: Sequence[int]) -> tuple[float, ...]:
    """Round accuracies, clear of what always answering the commonest class would get."""
    baseline = max(test_counts) / sum(test_counts)
    floor = baseline + 0.15 * (1 - baseline)
    return tuple(value for value in _THRESHOLDS if value > floor) or (1.0,)
