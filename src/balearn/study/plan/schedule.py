"""How large each round's training set is, and whose hyperparameters it uses."""

from collections.abc import Iterable

from balearn.settings.schema import Loop


def round_sizes(initial: int, loop: Loop) -> list[int]:
    """Training labels per round. The last step is shorter if the batch would pass the budget."""
    sizes = [initial]
    while sizes[-1] < loop.budget:
        sizes.append(min(sizes[-1] + loop.batch_at(sizes[-1]), loop.budget))
    return sizes


def nearest_size(n_train: int, sizes: Iterable[int]) -> int:
    return min(sizes, key=lambda size: (max(size, n_train) / min(size, n_train), size))


def search_validation_size(size: int, least: int) -> int:
    return max(size // 4, min(100, least))
