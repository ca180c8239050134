"""The settings of `suggest` and `predict`. Checking them loads no torch."""

from collections.abc import Mapping
from typing import Any

from balearn.base.errors import InputError
from balearn.learner.options import GENERAL, Options
from balearn.settings.methods import find_recipe


def labelling_options(given: Mapping[str, Any]) -> Options:
    options = Options.of(given, GENERAL)
    if find_recipe(options.recipe.method).validates:
        raise InputError(f"recipe {options.recipe.name} is for a study: it needs a validation set")
    return options
