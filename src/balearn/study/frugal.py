"""The frugal recipe's settings."""

from balearn.study.section import RecipeSection

# These replace a model's default hyperparameters, where it has one of the same name.
HYPERPARAMETERS: dict[str, float] = {}


class Frugal(RecipeSection):
    """The `frugal` recipe."""
