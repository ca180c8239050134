"""One recipe on one dataset: its split sizes, and whether the data allow them."""

from dataclasses import dataclass

from balearn.base.errors import InputError, unknown_name
from balearn.settings.datasets import DatasetInfo
from balearn.settings.methods import find_recipe, trunk_misfit
from balearn.settings.records import Subset
from balearn.settings.resolver import Choice, MethodResolver, TrunkChoice
from balearn.settings.schema import Settings
from balearn.study.plan.schedule import search_validation_size


@dataclass(frozen=True)
class SplitPlan:
    dataset: DatasetInfo
    recipe: Choice
    trunk: TrunkChoice
    subset: Subset
    initial: int
    validation: int
    pool_size: int  # unlabelled images before round 0 acquires
    test_size: int
    search_sizes: dict[int, int]  # training size -> validation size

    @property
    def starts_balanced(self) -> bool:
        return find_recipe(self.recipe.method).start == "balanced"


def plan_splits(resolver: MethodResolver, dataset: DatasetInfo, recipe: Choice) -> SplitPlan:
    settings, data = resolver.settings, resolver.settings.data
    kind = find_recipe(recipe.method)
    classes = _used_classes(dataset, data.classes)
    suits = resolver.defaults.pin(
        f"dataset {dataset.fingerprint} {recipe.method.base}",
        {
            "trunk": kind.trunk or dataset.trunk,
            "initial": kind.initial or dataset.initial,
            "validation": dataset.validation,
        },
    )
    trunk = resolver.given_trunk(recipe) or resolver.trunk(suits["trunk"])
    initial = data.initial or suits["initial"]
    validation = (data.validation or suits["validation"]) if kind.validates else 0
    train_size = sum(dataset.train_counts[c] for c in classes)
    test_size = sum(dataset.test_counts[c] for c in classes)
    # A first batch chosen by clustering comes out of the pool; a balanced one is set aside.
    balanced = kind.start == "balanced"
    available = train_size - validation - (initial if balanced else 0)
    pool_size = min(data.pool_size or available, available) - (0 if balanced else initial)
    searches = kind.searches and settings.search.trials > 0
    splits = SplitPlan(
        dataset,
        recipe,
        trunk,
        Subset(
            classes=classes, pool_size=data.pool_size, test_size=data.test_size, seed=settings.seed
        ),
        initial,
        validation,
        pool_size,
        min(data.test_size or test_size, test_size),
        {
            size: search_validation_size(size, dataset.validation)
            for size in (settings.search.sizes if searches else [])
        },
    )
    _check_possible(splits, settings, train_size)
    return splits


def _used_classes(dataset: DatasetInfo, names: list[str] | None) -> tuple[int, ...]:
    for name in names or []:
        if name not in dataset.classes:
            message = unknown_name("class", name, dataset.classes[:100])
            raise InputError(f"data.classes: {dataset.name} has an {message}")
    used = tuple(c for c, name in enumerate(dataset.classes) if names is None or name in names)
    if len(used) < 2:
        raise InputError("data.classes should name at least two different classes")
    return used


def _check_possible(splits: SplitPlan, settings: Settings, train_size: int) -> None:
    name, loop = splits.dataset.name, settings.loop
    initial, validation = splits.initial, splits.validation
    problems = []
    if initial + validation > train_size:
        problems.append(
            f"data.initial ({initial}) and data.validation ({validation}) need more than the "
            f"{train_size:,} training images of {name}"
        )
    elif loop.budget > initial + splits.pool_size:
        problems.append(
            f"loop.budget is {loop.budget:,}, but the pool of {name} allows at most "
            f"{initial + splits.pool_size:,} training labels"
        )
    if loop.budget < initial:
        problems.append(
            f"loop.budget is {loop.budget}, below the {initial} initial labels of {name}"
        )
    if loop.candidates is not None and loop.candidates < loop.batch:
        problems.append(f"loop.candidates ({loop.candidates}) is below loop.batch ({loop.batch})")
    if loop.candidates is not None and loop.stream is not None:
        problems.append("loop.candidates is for a pool, so it cannot go with loop.stream")
    if splits.test_size == 0:
        problems.append(f"{name} has no test image in the chosen classes")
    too_large = [size for size, extra in splits.search_sizes.items() if size + extra > train_size]
    if too_large:
        problems.append(
            f"search.sizes {too_large}, with their validation sets, need more than the "
            f"{train_size:,} training images of {name}"
        )
    if misfit := trunk_misfit(splits.trunk.name, splits.dataset.shape, name):
        problems.append(misfit)
    if problems:
        raise InputError("\n".join(problems))
