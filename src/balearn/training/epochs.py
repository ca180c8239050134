"""Gradient steps and epochs, on labelled images that are on the device. Nothing waits for it."""

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adam import adam

from balearn.backends import graphs
from balearn.backends.device import seeded
from balearn.models.network import Classifier, Network, one_step

_MOST_IMAGES, _BATCH = 256, 64  # on which batch norm's statistics are measured


class Adam:
    """Fused Adam. The `torch.optim` classes would load the compiler, which takes seconds a job."""

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float = 0.0
    ) -> None:
        """To follow a schedule, fill `learning_rate` in place."""
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        device = self.parameters[0].device
        self.learning_rate = torch.full((), learning_rate, device=device)
        self.weight_decay = weight_decay
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.counts = [torch.zeros((), device=device) for _ in self.parameters]

    def step(self, loss: Tensor) -> None:
        """Follow the gradient of `loss`, and leave no gradient behind."""
        loss.backward()
        columns = zip(self.parameters, self.means, self.squares, self.counts, strict=True)
        used = [(p, p.grad, *state) for p, *state in columns if p.grad is not None]
        parameters, gradients, means, squares, counts = map(list, zip(*used, strict=True))
        with torch.no_grad():
            adam(
                parameters, gradients, means, squares, [], counts,
                fused=True, capturable=loss.is_cuda, amsgrad=False, maximize=False, eps=1e-8,
                lr=self.learning_rate, beta1=0.9, beta2=0.999, weight_decay=self.weight_decay,
            )  # fmt: skip
        for parameter in parameters:
            parameter.grad = None


def batch_count(images: int, batch_size: int) -> int:
    """For batches of near-equal size, each with the two images that batch norm needs."""
    return max(1, min(math.ceil(images / batch_size), images // 2))


def kl_shares(batches: int, schedule: str) -> list[float]:
    """Each batch's share of the KL term. `geometric` is 2^(M-i) / (2^M - 1), rearranged."""
    if schedule == "geometric":
        return [0.5**i / (1 - 0.5**batches) for i in range(1, batches + 1)]
    return [1 / batches] * batches


def is_capturable(network: Classifier, device: torch.device) -> bool:
    """A graph would freeze whatever a user's layers decide in Python, such as which to drop."""
    return graphs.can_capture(device) and not network.has_own_layers


def make_step(
    network: Classifier,
    optimiser: Adam,
    loss: Callable[..., Tensor],
    reduced: bool,
    cuda_graphs: bool = True,
    prepare: Callable[[Tensor], Tensor] = lambda batch: batch,
) -> Callable[..., None]:
    """One update on `loss(prepare(batch), *others)`, as a graph on CUDA.

    If `reduced`, the loss is computed in bfloat16. `prepare` never is.
    """
    device, reduced = optimiser.learning_rate.device, reduced or network.is_reduced

    def step(batch: Tensor, *others: Tensor) -> None:
        tensors = prepare(batch), *others
        casting = (
            torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
            if reduced
            else nullcontext()
        )
        with one_step(), casting:
            value = loss(*tensors)
        optimiser.step(value)

    if not (cuda_graphs and is_capturable(network, device)):
        return step
    adam_state = [*optimiser.means, *optimiser.squares, *optimiser.counts]
    state = [*network.parameters(), *network.buffers(), *adam_state]
    return graphs.ReplayedStep(step, state, optimiser.means)


def _loss(
    network: Classifier, inputs: Tensor, labels: Tensor, batch: Tensor, kl_scale: Tensor
) -> Tensor:
    # Selected as pixels, so that the batch stays channels-last.
    selected = inputs.movedim(1, -1).index_select(0, batch).movedim(-1, 1)
    return functional.cross_entropy(network(selected), labels[batch]) + kl_scale * network.kl()


class Epochs:
    def __init__(
        self,
        network: Classifier,
        optimiser: Adam,
        inputs: Tensor,
        labels: Tensor,
        batch_size: int,
        kl_weight: float = 0.0,
        kl_schedule: str = "uniform",
        reduced: bool = False,
        cuda_graphs: bool = True,
        draws: int = 0,
    ) -> None:
        """An epoch is each image once, or as often as it takes to make `draws` in all."""
        self.network, self.inputs, self.draws = network, inputs, max(draws, len(inputs))
        self.batches = batch_count(self.draws, batch_size)
        shares = torch.tensor(kl_shares(self.batches, kl_schedule), device=inputs.device)
        self.kl_scales = (shares * (self.batches * kl_weight / len(inputs))).unbind()
        # No method: a step that referred to this object would keep both until a collection.
        self.loss = partial(_loss, network, inputs, labels)
        self.step = make_step(network, optimiser, self.loss, reduced, cuda_graphs)
        # A user's whole network keeps its batch norm as it is.
        for module in network.modules() if isinstance(network, Network) else ():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                # Statistics should remember about one epoch. With the usual momentum and one step
                # an epoch, early stopping would judge weights by those of ten epochs before.
                module.momentum = max(0.1, 2 / (self.batches + 1))

    def run(self) -> None:
        self.network.train()
        order = torch.randperm(self.draws, device=self.inputs.device)
        if self.draws > len(self.inputs):
            order %= len(self.inputs)
        for batch, kl_scale in zip(order.tensor_split(self.batches), self.kl_scales, strict=True):
            self.step(batch, kl_scale)


@torch.no_grad()
def refresh_statistics(network: nn.Module, inputs: Tensor, seed: int) -> None:
    """Measure batch norm's statistics for the weights as they are now, on a sample of `inputs`.

    The usual running averages mix in those of earlier steps. In a deep trunk that still changes
    fast, that alone can cost several points, and early stopping then judges the lag and not the
    weights. Training goes on as it would have without this.
    """
    kinds = nn.BatchNorm1d | nn.BatchNorm2d
    momenta = {layer: layer.momentum for layer in network.modules() if isinstance(layer, kinds)}
    network.train()
    reduced = isinstance(network, Classifier) and network.is_reduced
    with seeded(seed, inputs.device), torch.autocast("cpu", torch.bfloat16, enabled=reduced):
        # Balanced labels come class by class in turn, so a fixed stride could meet only one class.
        sample = inputs[torch.randperm(len(inputs))[:_MOST_IMAGES]]
        for seen, batch in enumerate(sample.tensor_split(batch_count(len(sample), _BATCH))):
            for layer in momenta:
                layer.momentum = 1 / (seen + 1)  # a plain mean over the batches
            network(batch)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
