"""What every posterior offers, and the predictor that gives its samples in bounded blocks."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Generator, Tensor, nn

from balearn.backends.covariance import RBFKernel
from balearn.backends.device import seeded
from balearn.base.errors import InputError
from balearn.models.inputs import Images
from balearn.models.network import Classifier, Hyperparameters, NetworkNoise
from balearn.models.task import TrainingTask

if TYPE_CHECKING:
    from balearn.models.spec import ModelSpec

# "exact": right for each image alone. "joint": sample t is one network for all images, too.
# "moments": a cheap approximation. "screen": that, through a rough trunk.
# "mean_screen": a screen of which only the mean prediction is wanted.
# "none": only the hidden layer is wanted.
Sampling = Literal["exact", "joint", "moments", "screen", "mean_screen", "none"]

_BLOCK = 512  # images
_MANY_CLASSES = 128  # with fewer, a softmax is quicker across images


@dataclass(frozen=True)
class Block:
    logits: Tensor  # [n, samples, classes]
    hidden: Tensor | None  # [n, units], with no noise
    aleatoric: Tensor | None = None  # [n]: the mean entropy of the samples that `logits` stand for

    @property
    def probs(self) -> Tensor:
        if self.logits.shape[2] >= _MANY_CLASSES:
            return self.logits.softmax(dim=2)
        return self.logits.permute(1, 2, 0).softmax(dim=1).permute(2, 0, 1)


class Predictor(ABC):
    """A fitted posterior with its noise fixed by a seed. Using it changes nothing."""

    @property
    def can_screen(self) -> bool:
        """Whether "screen" is both cheaper than "exact" and different from it."""
        return False

    @abstractmethod
    def blocks(
        self, images: Images, indices: Tensor, sampling: Sampling = "exact", hidden: bool = False
    ) -> Iterator[Block]: ...

    def mean_blocks(self, images: Images, indices: Tensor, hidden: bool = False) -> Iterator[Block]:
        """For a caller that only averages the samples' probabilities, so that one may be enough."""
        return self.blocks(images, indices, "exact", hidden)

    def summary_blocks(self, images: Images, indices: Tensor) -> Iterator[Block]:
        """For a caller that also averages their entropies."""
        return self.blocks(images, indices)

    def probs(self, images: Images, indices: Tensor, sampling: Sampling = "exact") -> Tensor:
        """[n, samples, classes], all at once. Use `blocks` for a pool."""
        return torch.cat([block.probs for block in self.blocks(images, indices, sampling)])

    def features(self, images: Images, indices: Tensor) -> Tensor:
        blocks = self.blocks(images, indices, "none", hidden=True)
        return torch.cat([block.hidden for block in blocks if block.hidden is not None])


def no_logits(indices: Tensor) -> Tensor:
    """For a block of which only the hidden layer is wanted."""
    return torch.zeros(len(indices), 0, 0, device=indices.device)


@dataclass(frozen=True)
class FitSummary:
    retrained: bool = True  # from scratch
    epochs: int = 0
    validation_loss: float | None = None
    choices: Mapping[str, Any] = field(default_factory=dict)  # that the recipe made by itself


class Posterior(ABC):
    """What a model believes, given the labels. A subclass defines `fit` and `logits`.

    Inputs are float32: standardised images [n, channels, height, width], or features [n, width].
    A variant's options reach the constructor as keywords.
    """

    # False: each round fits a new one. True: it fits a copy of the last round's, to go on from.
    warm_starts = False
    # True: the recipe trains its networks, by steps whose settings a search can tune.
    has_epochs = False

    @abstractmethod
    def fit(self, task: TrainingTask) -> None:
        """Learn from `task.inputs` and `task.labels`, with or without a gradient step."""

    @abstractmethod
    def logits(self, inputs: Tensor, samples: int, generator: Generator) -> Tensor:
        """[n, samples, classes]. Each call gets the generator in the same state."""

    def features(self, inputs: Tensor) -> Tensor:
        """[n, width], for functions that compare images."""
        return inputs.flatten(1)

    def covariance(self, inputs: Tensor, others: Tensor) -> Tensor | None:
        """[n, m], between the logits of two sets of inputs; None if there is no closed form."""
        return None

    def state(self) -> Mapping[str, Any]:
        """What must be stored to make it again: tensors, arrays and JSON values, by name."""
        return vars(self)

    def restore(self, state: Mapping[str, Any], task: TrainingTask) -> None:
        vars(self).update(state)

    def as_module(self) -> nn.Module:
        """From inputs to probabilities. Only exporting needs it."""
        raise InputError(
            f"to be exported, {type(self).__name__} needs as_module(), which gives an nn.Module "
            "from inputs to probabilities"
        )

    # The rest is what balearn asks of any posterior. The defaults suit one that fits itself.

    def predictor(self, samples: int, seed: int) -> Predictor:
        """Override it only where whole blocks can be predicted faster than by `logits`."""
        return _PosteriorPredictor(self, samples, seed)

    def exported(self, samples: int, seed: int) -> nn.Module:
        """A module of its own on the CPU, which predicts as `predictor` does, for ONNX to trace."""
        return copy.deepcopy(self.as_module()).cpu()

    def defines_features(self) -> bool:
        """False if `features` gives the inputs themselves, which for images are their pixels."""
        return type(self).features is not Posterior.features

    def prior_features(self, task: TrainingTask, indices: Tensor) -> Tensor | None:
        """`features` of these images before any fit; None unless they owe nothing to labels."""
        return None

    def kernel(self) -> RBFKernel | None:
        """Its prior covariance between `features`, if it is a Gaussian process on them."""
        return None

    def network_noise(self) -> NetworkNoise:
        """What the layers of `task.new_network()` get."""
        return NetworkNoise()

    def untrained_networks(self, task: TrainingTask) -> list[Classifier]:
        """As many as a fit has the recipe train; none unless it `has_epochs`."""
        return []

    def samples_differ(self, spec: "ModelSpec", hyperparameters: Hyperparameters) -> bool:
        """False if it can tell, before any fit, that all its samples would be the same."""
        return True

    def summary(self) -> FitSummary:
        return FitSummary()

    def description(self) -> dict[str, Any]:
        """For the report's table of networks."""
        return dict.fromkeys(["weights", "uncertainty_weights", "convolutions", "linear_layers"])


@dataclass(frozen=True)
class _PosteriorPredictor(Predictor):
    posterior: Posterior
    samples: int
    seed: int

    @torch.no_grad()
    def blocks(
        self, images: Images, indices: Tensor, sampling: Sampling = "exact", hidden: bool = False
    ) -> Iterator[Block]:
        for part in indices.split(_BLOCK):
            logits, features = no_logits(part), None
            with seeded(self.seed, images.device):  # in case it ignores the generator
                if sampling != "none":
                    generator = Generator(images.device).manual_seed(self.seed)
                    found = self.posterior.logits(images.take(part), self.samples, generator)
                    logits = self._checked("logits", found, part, "images, samples, classes")
                if hidden:
                    found = self.posterior.features(images.take(part))
                    features = self._checked("features", found, part, "images, width")
            yield Block(logits, features)

    def _checked(self, method: str, found: Any, part: Tensor, axes: str) -> Tensor:
        shape: Any = getattr(found, "shape", ())
        if len(shape) != len(axes.split()) or shape[0] != len(part):
            raise InputError(
                f"{type(self.posterior).__name__}.{method} should give shape [{axes}], but for "
                f"{len(part)} images it gave {list(shape) or type(found).__name__}"
            )
        values = torch.as_tensor(found, dtype=torch.float32, device=part.device)
        if values.isnan().any():
            raise InputError(f"{type(self.posterior).__name__}.{method} gave NaN")
        return values
