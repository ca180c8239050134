"""The models, trunks and recipes that a study may name: where each lives and what it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import Field, model_validator

from balearn.base.plugins import is_target
from balearn.settings.fields import BatchSize, NotNegative, Positive, Real, Section, Share, Whole
from balearn.settings.recipes import FRUGAL_HYPERPARAMETERS
from balearn.settings.records import Method
from balearn.settings.schema import Start


@dataclass(frozen=True)
class Range:
    """A hyperparameter: where the search looks, and the value without a search."""

    kind: Literal["uniform", "log", "choice"]
    default: float
    low: float | None = None
    high: float | None = None
    values: tuple[int, ...] | None = None


def hyperparameter_type(name: str) -> Any:
    """What a variant may fix it to, which is more than a search tries."""
    if name == "batch_size":
        return BatchSize
    if name.startswith("dropout"):
        return Share
    return NotNegative if name == "kl_weight" else Positive


class NoOptions(Section):
    pass


class EnsembleOptions(Section):
    members: Whole = Field(5, ge=2, le=1000)


class LaplaceOptions(Section):
    rescale: bool = True


class GaussianProcessOptions(Section):
    self_training: bool = True
    names: bool = True
    views: bool = True


class VariationalDropoutOptions(Section):
    alpha_per: Literal["layer", "neuron", "weight"] = "neuron"
    kl: Literal["kingma", "molchanov"] = "kingma"
    max_alpha: Real = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _within_the_fit(self) -> "VariationalDropoutOptions":
        if self.max_alpha > 1 and self.kl == "kingma":
            raise ValueError("max_alpha above 1 needs kl: molchanov")
        return self


class BayesByBackpropOptions(Section):
    sampling: Literal["local", "weights"] = "local"
    prior: Literal["gaussian", "mixture"] = "gaussian"
    wide_share: Real = Field(0.5, gt=0, lt=1)
    narrow_sigma: Real = Field(0.0025, gt=0)
    kl_schedule: Literal["uniform", "geometric"] = "uniform"


@dataclass(frozen=True)
class Model:
    """What planning must know of a posterior without importing it."""

    target: str  # a `Posterior`, or a user's `NoisyLayer`
    space: Mapping[str, Range]
    options: type[Section] | None = NoOptions  # None lets any through
    sampled: bool = True  # False predicts with the noise off
    throughout: bool = False  # convolutions are sampled too
    needs_our_head: bool = False  # so it cannot go with a user's whole network
    searched_as: str | None = None  # takes that model's search results
    has_network: bool = True  # False works on the inputs as they are, and follows no recipe


def _space(**ranges: Range) -> dict[str, Range]:
    return {
        "learning_rate": Range("log", 2e-3, 5e-4, 5e-2),
        "batch_size": Range("choice", 32, values=(16, 32, 64, 128)),
        **ranges,
    }


_RATE = Range("uniform", 0.25, 0.05, 0.5)
_ALPHA = Range("uniform", 0.3, 0.1, 1.0)
_PRIOR = Range("log", 0.3, 0.1, 3.0)
_KL_WEIGHT = Range("log", 0.01, 5e-3, 5.0)

_IN = "balearn.models.posteriors."
_DROPOUT = _space(dropout_1=_RATE, dropout_2=_RATE)
_PRIORS = _space(prior_1=_PRIOR, prior_2=_PRIOR, kl_weight=_KL_WEIGHT)
_CLASSICAL = Model(f"{_IN}mcdo:Classical", _DROPOUT, sampled=False, searched_as="mcdo")

MODELS: dict[str, Model] = {
    "classical": _CLASSICAL,
    "mcdo": Model(f"{_IN}mcdo:MonteCarloDropout", _DROPOUT),
    "vgdo": Model(
        f"{_IN}vgdo:VariationalDropout",
        _space(alpha_1=_ALPHA, alpha_2=_ALPHA, kl_weight=_KL_WEIGHT),
        VariationalDropoutOptions,
        needs_our_head=True,
    ),
    "bbb": Model(f"{_IN}bbb:BayesByBackprop", _PRIORS, BayesByBackpropOptions, needs_our_head=True),
    "ensemble": replace(_CLASSICAL, options=EnsembleOptions),
    "laplace": Model(f"{_IN}laplace:Laplace", _DROPOUT, LaplaceOptions, searched_as="mcdo"),
    "gp": Model(
        f"{_IN}gp.posterior:GaussianProcess", {}, GaussianProcessOptions, has_network=False
    ),
    "mcdo_full": Model(
        f"{_IN}mcdo:MonteCarloDropoutThroughout",
        {**_DROPOUT, "dropout_conv": replace(_RATE, default=0.1)},
        throughout=True,
        needs_our_head=True,
    ),
    "bbb_full": Model(
        f"{_IN}bbb:BayesByBackpropThroughout",
        {**_PRIORS, "prior_conv": _PRIOR},
        BayesByBackpropOptions,
        throughout=True,
        needs_our_head=True,
    ),
}
OPTIMISER_HYPERPARAMETERS = tuple(_space())


def find_model(base: str) -> Model:
    """One of ours, or else a user's, named as `module:attribute`."""
    return MODELS.get(base) or Model(base, _space(noise_1=_RATE, noise_2=_RATE), None)


def is_whole_posterior(model: Method) -> bool:
    """Whether a user's model is declared to fit itself, so that there is nothing to search."""
    return model.options.get("kind") == "posterior"


def is_bayesian(model: Method) -> bool:
    return find_model(model.base).sampled or "members" in model.options


@dataclass(frozen=True)
class Trunk:
    target: str  # (channels, height, width) -> a module from images to [n, features]
    hidden: int  # units in the head
    min_side: int = 1
    max_side: int = 1024
    sampled: bool = False  # its dropout stays on to predict, as that of a user's trunk does
    mixed: bool = False  # it is large enough to be quicker with fewer bits
    lags: bool = False  # it is so deep that batch norm's running averages fall behind

    @property
    def built_in(self) -> bool:
        return self.target.startswith("balearn.")


TRUNKS: dict[str, Trunk] = {
    "mnist": Trunk("balearn.models.trunks.convolutional:mnist", 128, 8, 64, mixed=True),
    "simplenet": Trunk(
        "balearn.models.trunks.convolutional:simplenet", 256, 32, mixed=True, lags=True
    ),
    "digits": Trunk("balearn.models.trunks.convolutional:digits", 64, min_side=2, max_side=64),
    "kirsch2019": Trunk(
        "balearn.models.trunks.convolutional:kirsch2019", 128, 16, 64, sampled=True
    ),
    "small": Trunk("balearn.models.trunks.convolutional:small", 128),
}
# For features: a user's own, or those of a pretrained trunk that has run beforehand.
FROZEN = Trunk("balearn.models.trunks.convolutional:identity", 256)
# The longest side at which a user's images are stored, unless the settings say otherwise.
PRETRAINED_SIDE, SCRATCH_SIDE = 224, 64
NO_TRUNK = "features"  # what stands for the trunk when the data are features already


def find_trunk(name: str, shape: tuple[int, ...]) -> Trunk:
    """For inputs of `shape`. Features need no trunk, though a user may give them one."""
    if is_target(name):
        return Trunk(name, 128)
    return FROZEN if len(shape) == 1 else TRUNKS[name]


def trunk_misfit(name: str, shape: tuple[int, ...], dataset: str) -> str | None:
    if len(shape) == 1:
        return None
    trunk, (_, height, width) = TRUNKS.get(name), shape
    if not trunk or trunk.min_side <= min(height, width) <= max(height, width) <= trunk.max_side:
        return None
    return (
        f"trunk {name} takes images of {trunk.min_side} to {trunk.max_side} pixels a side, "
        f"and those of {dataset} are {width}×{height}"
    )


@dataclass(frozen=True)
class Recipe:
    target: str  # (task, previous) -> trained: see `balearn.training.recipes`
    start: Start = "balanced"
    validates: bool = True
    searches: bool = False
    batch_norm: bool = True
    trunk: str | None = None  # None is the dataset's
    initial: int | None = None  # None is the dataset's
    hyperparameters: Mapping[str, float] = field(default_factory=dict)


RECIPES: dict[str, Recipe] = {
    "thesis": Recipe("balearn.training.recipes:thesis", searches=True),
    "gal2017": Recipe(
        "balearn.training.recipes:gal2017",
        batch_norm=False,
        hyperparameters={"dropout_1": 0.25, "dropout_2": 0.5, "learning_rate": 1e-3},
    ),
    "kirsch2019": Recipe(
        "balearn.training.recipes:kirsch2019",
        batch_norm=False,
        trunk="kirsch2019",
        # The trunk ends in dropout, so the first linear layer needs none.
        hyperparameters={
            "dropout_1": 0.0,
            "dropout_2": 0.5,
            "learning_rate": 1e-3,
            "batch_size": 64,
        },
    ),
    "frugal": Recipe(
        "balearn.training.frugal:train",
        start="clustered",
        validates=False,
        trunk="small",
        initial=20,
        hyperparameters=FRUGAL_HYPERPARAMETERS,
    ),
}


def find_recipe(recipe: Method) -> Recipe:
    """One of ours, or else a user's, named as `module:attribute`."""
    validates = bool(recipe.options.get("validates"))
    return RECIPES.get(recipe.base) or Recipe(recipe.base, "clustered", validates)
