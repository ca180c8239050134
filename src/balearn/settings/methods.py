"""The models, trunks and recipes that a study may name: where each lives and what it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import Field, model_validator

from balearn.settings import frugal
from balearn.settings.section import Real, Section, Whole


@dataclass(frozen=True)
class Range:
    """A hyperparameter: where the search looks, and the value without a search."""

    kind: Literal["uniform", "log", "choice"]
    default: float
    low: float | None = None
    high: float | None = None
    values: tuple[int, ...] | None = None


class NoOptions(Section):
    pass


class EnsembleOptions(Section):
    members: Whole = Field(5, ge=2, le=1000)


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
    target: str  # the posterior: a `NoisyLayer`
    strength: str  # its hyperparameter: `<strength>_1`, `_2` and, if throughout, `_conv`
    space: Mapping[str, Range]
    options: type[Section] | None = NoOptions  # None lets any through
    sampled: bool = True  # False predicts with the noise off
    throughout: bool = False  # convolutions are sampled too
    searched_as: str | None = None  # takes that model's search results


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

_MCDO = Model(
    "balearn.models.posteriors.mcdo:Dropout", "dropout", _space(dropout_1=_RATE, dropout_2=_RATE)
)
_BBB = Model(
    "balearn.models.posteriors.bbb:BayesByBackprop",
    "prior",
    _space(prior_1=_PRIOR, prior_2=_PRIOR, kl_weight=_KL_WEIGHT),
    BayesByBackpropOptions,
)

MODELS: dict[str, Model] = {
    "classical": replace(_MCDO, sampled=False, searched_as="mcdo"),
    "mcdo": _MCDO,
    "vgdo": Model(
        "balearn.models.posteriors.vgdo:variational_dropout",
        "alpha",
        _space(alpha_1=_ALPHA, alpha_2=_ALPHA, kl_weight=_KL_WEIGHT),
        VariationalDropoutOptions,
    ),
    "bbb": _BBB,
    "ensemble": replace(_MCDO, options=EnsembleOptions, sampled=False, searched_as="mcdo"),
    "mcdo_full": replace(
        _MCDO, space={**_MCDO.space, "dropout_conv": replace(_RATE, default=0.1)}, throughout=True
    ),
    "bbb_full": replace(_BBB, space={**_BBB.space, "prior_conv": _PRIOR}, throughout=True),
}


def find_model(base: str) -> Model:
    """One of ours, or else a user's posterior named as `module:attribute`."""
    return MODELS.get(base) or Model(base, "noise", _space(noise_1=_RATE, noise_2=_RATE), None)


@dataclass(frozen=True)
class Trunk:
    target: str  # (channels, height, width) -> a module from images to [n, features]
    hidden: int  # units in the head
    min_side: int = 1
    max_side: int = 1024


TRUNKS: dict[str, Trunk] = {
    "mnist": Trunk("balearn.models.trunks.convolutional:mnist", 128, min_side=8, max_side=64),
    "simplenet": Trunk("balearn.models.trunks.convolutional:simplenet", 256, min_side=32),
    "digits": Trunk("balearn.models.trunks.convolutional:digits", 64, min_side=2, max_side=64),
    "small": Trunk("balearn.models.trunks.small:small", 128),
}
# A pretrained trunk has run beforehand, and the network sees its features.
FROZEN = Trunk("balearn.models.trunks.convolutional:identity", 256)
# The longest side at which a user's images are stored, unless the settings say otherwise.
PRETRAINED_SIDE, SCRATCH_SIDE = 224, 64


def find_trunk(name: str, pretrained: bool) -> Trunk:
    return FROZEN if pretrained else TRUNKS.get(name) or Trunk(name, 128)


def trunk_misfit(name: str, shape: tuple[int, int, int], dataset: str) -> str | None:
    trunk, (_, height, width) = TRUNKS.get(name), shape
    if not trunk or trunk.min_side <= min(height, width) <= max(height, width) <= trunk.max_side:
        return None
    return (
        f"trunk {name} takes images of {trunk.min_side} to {trunk.max_side} pixels a side, "
        f"and those of {dataset} are {width}×{height}"
    )


@dataclass(frozen=True)
class Recipe:
    target: str  # (task, previous) -> trained: see `balearn.models.task`
    start: str | None = None  # picks the first batch unseen; None is a class-balanced draw
    validates: bool = True
    searches: bool = False
    batch_norm: bool = True
    trunk: str | None = None  # None is the dataset's
    initial: int | None = None  # None is the dataset's
    hyperparameters: Mapping[str, float] = field(default_factory=dict)


RECIPES: dict[str, Recipe] = {
    "thesis": Recipe("balearn.training.recipes.thesis:train", searches=True),
    "gal2017": Recipe(
        "balearn.training.recipes.gal2017:train",
        batch_norm=False,
        hyperparameters={"dropout_1": 0.25, "dropout_2": 0.5, "learning_rate": 1e-3},
    ),
    "frugal": Recipe(
        "balearn.training.recipes.frugal:train",
        start="balearn.training.clustering:first_batch",
        validates=False,
        trunk="small",
        initial=20,
        hyperparameters=frugal.HYPERPARAMETERS,
    ),
}
