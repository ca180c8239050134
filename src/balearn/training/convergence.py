"""Early stopping: training until validation stops improving, and keeping the best epoch."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from balearn.backends.device import seeded
from balearn.backends.graphs import ReplayedStep
from balearn.base.errors import DivergedError
from balearn.models.network import Classifier, Network
from balearn.models.posteriors.base import Sampling
from balearn.models.prediction import HeadPredictor, network_predictor
from balearn.models.task import TrainingTask
from balearn.training.epochs import Adam, Epochs, is_capturable, refresh_statistics
from balearn.training.metrics import log_mean_probs, nll

# Where each sample is a pass through the trunk, validating on all would cost ten times the epoch.
_WHOLE_SAMPLES = 8


@dataclass
class Plateau:
    patience: int
    tolerance: float
    best: float = math.inf
    stale: int = 0

    def record(self, loss: float) -> bool:
        """Note an epoch's loss, and say whether it is the lowest so far."""
        self.stale = 0 if loss * (1 + self.tolerance) < self.best else self.stale + 1
        lowest, self.best = loss < self.best, min(loss, self.best)
        return lowest

    @property
    def reached(self) -> bool:
        return self.stale >= self.patience


@dataclass(frozen=True)
class Converged:
    loss: float
    epochs: int
    converged: bool


def stop_early(
    network: Classifier,
    epochs: Iterable[tuple[float, float]],
    plateau: Plateau,
    min_epochs: int = 1,
    keep_best: bool = True,
) -> Converged:
    """Go through `epochs` until the plateau, and leave `network` with the best one's weights.

    Each item trains an epoch, and gives the error by which it is judged, and its validation loss.
    """
    state = list(network.state_dict().values())
    best = [torch.empty_like(tensor) for tensor in state]
    for epoch, (error, loss) in enumerate(epochs, 1):
        if plateau.record(error):
            _copy(state, into=best)
            best_loss = loss
        if plateau.reached and epoch >= min_epochs:
            break
    if keep_best:
        _copy(best, into=state)
        loss = best_loss
    return Converged(loss, epoch, plateau.reached)


def _copy(sources: list[Tensor], into: list[Tensor]) -> None:
    for source, target in zip(sources, into, strict=True):
        target.copy_(source)


def fit(
    network: Classifier, task: TrainingTask, max_epochs: int, weight_decay: float = 0.0
) -> Converged:
    """Train until the validation loss stops falling."""
    options = task.options
    fresh = task.spec.trunk.lags if (asked := options["fresh_statistics"]) == "auto" else asked
    epochs, validate = make_epochs(network, task, weight_decay), make_validation(network, task)

    def losses() -> Iterator[tuple[float, float]]:
        for epoch in range(1, max_epochs + 1):
            epochs.run()
            if fresh:
                refresh_statistics(network, epochs.inputs, task.validation_seed)
            if not math.isfinite(loss := validate()):
                raise diverged(task, f"the loss is not finite ({loss}) in epoch {epoch}")
            yield loss, loss

    plateau = Plateau(options["patience"], options["tolerance"])
    keep_best = options["kept_epoch"] != "last"
    return stop_early(network, losses(), plateau, options["min_epochs"], keep_best)


def diverged(task: TrainingTask, symptom: str) -> DivergedError:
    rate = task.hyperparameters["learning_rate"]
    return DivergedError(f"{symptom}, with {len(task.train)} labels and learning rate {rate:.3g}")


def validation_loss(network: Classifier, task: TrainingTask) -> float:
    """Negative log-likelihood of the sampled prediction, with the same noise every time."""
    samples = task.samples
    sampling: Sampling = "exact" if task.options["exact_validation"] else "moments"
    if sampling == "moments" and network.samples_every_layer:
        samples = min(samples, _WHOLE_SAMPLES)
    predictor = network_predictor([network], samples, task.validation_seed)
    blocks = predictor.blocks(task.images, task.validation.indices, sampling)
    return nll(torch.cat([log_mean_probs(b.logits) for b in blocks]), task.validation.labels)


def make_validation(network: Classifier, task: TrainingTask) -> Callable[[], float]:
    """`validation_loss`, which on a GPU is a graph too: it has more kernels than a step has."""
    device, held_out = task.images.device, task.validation
    if not is_capturable(network, device) or network.samples_every_layer:
        return lambda: validation_loss(network, task)
    assert isinstance(network, Network)
    loss = torch.zeros((), device=device)
    sampling: Sampling = "exact" if task.options["exact_validation"] else "moments"

    def measure() -> None:
        predictor = HeadPredictor([network], task.samples, seed=None)
        blocks = predictor.blocks(task.images, held_out.indices, sampling)
        log_probs = torch.cat([log_mean_probs(block.logits) for block in blocks])
        loss.copy_(-log_probs.gather(1, held_out.labels[:, None]).mean())

    step = ReplayedStep(measure, [loss], [loss]) if task.cuda_graphs else measure

    def validate() -> float:
        network.eval()
        loss.zero_()  # a graph is checked by how it changes this
        # A graph can make no generator of its own, so the global one gives the same noise.
        with seeded(task.validation_seed, device):
            step()
        return loss.item()

    return validate


def make_epochs(
    network: Classifier, task: TrainingTask, weight_decay: float = 0.0, draws: int = 0
) -> Epochs:
    """With fresh optimiser state."""
    hyperparameters = task.hyperparameters
    return Epochs(
        network,
        Adam(network.parameters(), hyperparameters["learning_rate"], weight_decay),
        task.inputs,
        task.labels,
        hyperparameters["batch_size"],
        hyperparameters.get("kl_weight", 1.0),
        task.spec.model.options.get("kl_schedule", "uniform"),
        task.reduced,
        task.cuda_graphs,
        draws,
    )
