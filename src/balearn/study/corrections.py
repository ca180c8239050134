"""Faults of earlier versions that finished rounds may still hold. None is redone unasked."""

from collections.abc import Collection, Iterator

from balearn.base.plugins import is_target
from balearn.settings.methods import find_model
from balearn.study.plan.setup import Setup


def outdated(setup: Setup, computed_by: Collection[str], budget: int) -> Iterator[str]:
    """A notice for each such fault of a cell, given the versions that computed its rounds."""
    if "0.2.0" in computed_by and setup.model.base == "gp" and budget > 4000:
        yield (
            "Some rounds come from balearn 0.2.0, where gp lost accuracy past 4,000 labels. --redo "
            "trains them again."
        )
    if "0.1.0" in computed_by:
        for fault in _faults_of_the_first_release(setup):
            yield f"Some rounds come from balearn 0.1.0, where {fault}. --redo trains them again."


def _faults_of_the_first_release(setup: Setup) -> Iterator[str]:
    recipe, model = setup.recipe, setup.model
    if model.base == "vgdo" and model.options["alpha_per"] == "layer":
        yield "vgdo with alpha_per: layer had far too small a KL term"
    if recipe.base == "thesis" and recipe.options["warm_epochs"] > recipe.options["max_epochs"]:
        yield "warm starts ran past thesis.max_epochs"
    if is_target(setup.trunk) and recipe.base == "gal2017":
        yield f"gal2017 removed any batch norm from {setup.trunk}"
    if is_target(setup.trunk) and find_model(model.base).sampled:
        yield f"any dropout in {setup.trunk} was off while sampling"
