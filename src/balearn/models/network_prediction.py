"""Predicting with trained networks, ours or a user's."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from balearn.base.seeds import derive_seed
from balearn.models.head_prediction import HeadPredictor
from balearn.models.inputs import Images
from balearn.models.network import Classifier, Network
from balearn.models.own_dropout import sample_outputs
from balearn.models.prediction import Block, Predictor, Sampling, no_logits

_BLOCK_PIXELS, _MOST_IMAGES = 2**18, 256  # 16 times the pixels on a GPU


def network_predictor(networks: Sequence[Classifier], samples: int, seed: int) -> Predictor:
    ours = [network for network in networks if isinstance(network, Network)]
    return HeadPredictor(ours, samples, seed) if ours else OwnPredictor(networks, samples, seed)


@torch.no_grad()
def mean_logits(network: Classifier, images: Images, indices: Tensor) -> Tensor:
    """With no noise: [n, classes]."""
    if isinstance(network, Network):
        blocks = HeadPredictor([network], 1, 0).blocks(images, indices, "none", hidden=True)
        return torch.cat([network.output(block.hidden) for block in blocks])
    return torch.cat([network.eval()(images.take(part)) for part in _parts(images, indices)])


class OwnPredictor(Predictor):
    """A user's networks. Their features are the inputs of the last linear layer."""

    def __init__(self, networks: Sequence[Classifier], samples: int, seed: int) -> None:
        self.networks = [network.eval() for network in networks]
        self.samples, self.seed = samples, seed

    @torch.no_grad()
    def blocks(
        self, images: Images, indices: Tensor, sampling: Sampling = "exact", hidden: bool = False
    ) -> Iterator[Block]:
        for part in _parts(images, indices):
            inputs = images.take(part)
            logits = no_logits(part) if sampling == "none" else self._logits(inputs)
            yield Block(logits, _last_inputs(self.networks[0], inputs) if hidden else None)

    def _logits(self, inputs: Tensor) -> Tensor:
        samples = [
            sample_outputs(network, inputs, self.samples, derive_seed(self.seed, member))
            if network.sampled
            else network(inputs)[None]
            for member, network in enumerate(self.networks)
        ]
        return torch.cat(samples).transpose(0, 1).float()


def _parts(images: Images, indices: Tensor) -> Sequence[Tensor]:
    pixels = _BLOCK_PIXELS * (1 if images.values.is_cpu else 16)
    return indices.split(min(max(1, pixels // math.prod(images.shape[1:])), _MOST_IMAGES))


def _last_inputs(network: nn.Module, inputs: Tensor) -> Tensor:
    """Or the logits, if it has no linear layer."""
    seen: list[Tensor] = []

    def remember(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        seen[:] = arguments

    hooks = [
        layer.register_forward_pre_hook(remember)
        for layer in network.modules()
        if isinstance(layer, nn.Linear)
    ]
    try:
        logits = network(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return (seen[0] if seen else logits).reshape(len(inputs), -1).float()
