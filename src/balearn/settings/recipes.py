"""Each recipe's section of the settings. The manual quotes the docstrings."""

# ruff: noqa: RUF012 (pydantic copies its defaults)

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from balearn.settings.fields import Listed, Real, Section, Whole

# For the frugal recipe. These replace a model's default hyperparameters of the same name.
FRUGAL_HYPERPARAMETERS: dict[str, float] = {
    "learning_rate": 4e-3,
    "batch_size": 96,
    "dropout_1": 0.1,
    "dropout_2": 0.1,
    "alpha_1": 0.1,
    "alpha_2": 0.1,
    "kl_weight": 1e-3,
}
MOST_TRUSTED = 0.97
# Between what handwritten digits give, where self-training helps, and clothes, where it harms.
MOST_DISAGREEMENT = 0.15


class RecipeSection(Section):
    trunk: str | None = None
    """Replaces the study's `trunk` for this recipe."""


class OwnRecipe(RecipeSection):
    """A user's recipe. Its other options reach it as they are."""

    model_config = ConfigDict(extra="allow")

    validates: bool = False
    """Set labels aside for it, as `task.validation`."""


class Convergence(RecipeSection):
    min_epochs: Whole = Field(15, ge=1)
    """The fewest epochs."""
    max_epochs: Whole = Field(1000, ge=1)
    """The most epochs."""
    patience: Whole = Field(5, ge=1)
    """Stop once this many epochs in a row fail to beat the best validation loss."""
    tolerance: Real = Field(5e-5, ge=0)
    """To beat it, a loss must be lower by a factor of 1 + this."""
    kept_epoch: Literal["best", "last"] = "best"
    """Keep the weights of the `best` epoch, or of the `last`."""
    fresh_statistics: bool | Literal["auto"] = "auto"
    """Measure batch norm's statistics after each epoch, on up to 256 labelled images. Running
    averages lag, which harms a deep trunk, so `auto` does it for `simplenet`."""
    exact_validation: bool = False
    """Validate with drawn weight matrices, not drawn hidden units."""


class Thesis(Convergence):
    """The `thesis` recipe."""

    warm_epochs: Whole = Field(20, ge=1)
    """A warm start that has not converged by then restarts from scratch."""
    retrain_growth: Real = Field(0.1, ge=0)
    """Train from scratch each time the labels have grown by this share."""


class Gal2017(Convergence):
    """The `gal2017` recipe."""

    weight_decays: Annotated[list[Annotated[Real, Field(ge=0)]], Listed, Field(min_length=1)] = [
        1e-4, 1e-3, 1e-2,
    ]  # fmt: skip
    """L2 penalties, chosen by validation loss."""
    retune_growth: Real = Field(0.5, ge=0)
    """Choose again each time the labels have grown by this share."""


class Kirsch2019(RecipeSection):
    """The `kirsch2019` recipe."""

    draws: Whole = Field(5056, ge=1, le=10**7)
    """Images per epoch, repeating the labelled ones."""
    patience: Whole = Field(3, ge=1)
    """Stop once this many epochs in a row fail to beat the best validation accuracy."""
    max_epochs: Whole = Field(30, ge=1)
    """The most epochs."""


class Frugal(RecipeSection):
    """The `frugal` recipe."""

    effort: Real = Field(24.0, gt=0, le=10_000)
    """Steps per round, as a multiple of √labels."""
    augment: Literal["adaptive", "auto", "digits", "photographs", "unmirrored", "none"] = "adaptive"
    """`adaptive` chooses from the images and labels. `digits` bends strokes; `photographs` mirrors,
    crops and recolours; `unmirrored` does not mirror; `none` does nothing. `auto` is `photographs`
    for colour images and `digits` for grey ones."""
    self_training: bool = True
    """Also learn from the network's surest guesses on the pool."""
    trusted_share: Literal["adaptive"] | Annotated[Real, Field(gt=0, le=1)] = "adaptive"
    """The largest share of each class's guesses to learn from. `adaptive` is 0.97, or none while
    images that look alike often get different classes."""
    head: Literal["fresh", "warm"] = "fresh"
    """For self-training on features. A `fresh` head is new each round, guesses once, and is less
    sure while classes seem to lack a label. A `warm` one goes on from the last round's."""
    cluster_by: Literal["adaptive", "thumbnails"] = "adaptive"
    """The first batch is clustered by `thumbnails`. `adaptive` adds grain and lighting for
    textures."""
    pool_sample: Whole = Field(3000, ge=1)
    """Pool images guessed for each half of a round."""
    label_smoothing: Real = Field(0.1, ge=0, lt=1)
    """The share of each target spread over all classes."""
    weight_decay: Real = Field(0.05, ge=0, le=10)
    """AdamW's weight decay."""
