"""Sampled prediction in bounded chunks: the trunk once per image, then every sample together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Generator, Tensor

from balearn.base.seeds import derive_seed
from balearn.kernels.precision import quickest_dtype
from balearn.models.folding import fold
from balearn.models.inputs import Images
from balearn.models.network import Network
from balearn.models.posteriors.layers import holding, noisy_layers
from balearn.models.sampled_head import SampledHead

# "exact": right for each image alone. "joint": sample t is one network for all images, too.
# "moments": a cheap approximation. "screen": that, in bfloat16 or int8 where that is quicker.
# "none": only the hidden layer is wanted.
Sampling = Literal["exact", "joint", "moments", "screen", "none"]

_CPU_TRUNK_PIXELS = 2**14 + 2**13  # a chunk's activations then stay in the cache
_EIGHT_BIT_TRUNK_PIXELS = 2**17 + 2**15  # those convolutions cost more to set up
_GPU_TRUNK_PIXELS = 2**20
_BLOCK_VALUES = 2**22  # in a block's largest tensor; 16 times this on a GPU


@dataclass(frozen=True)
class Block:
    logits: Tensor  # [n, samples, classes]
    hidden: Tensor | None  # [n, units], with no noise

    @property
    def probs(self) -> Tensor:
        return self.logits.permute(1, 2, 0).softmax(dim=1).permute(2, 0, 1)


class Predictor:
    """A trained model with its noise fixed by `seed`. An ensemble has several networks.

    It changes no parameter or buffer, and is stale once they are trained further.
    """

    @torch.no_grad()
    def __init__(self, networks: Sequence[Network], samples: int, seed: int) -> None:
        self.networks = [network.eval() for network in networks]
        self.seed = seed
        first = self.networks[0]
        self.sampled_trunk = noisy_layers(first.trunk)
        self.draws = samples if first.sampled else 1
        self.heads = [SampledHead(network, self.draws, seed) for network in self.networks]

    @property
    def can_screen(self) -> bool:
        """Whether "moments" is both cheaper than "exact" and different from it."""
        head = self.heads[0]
        return head.has_moments and not head.moments_are_exact and not self.sampled_trunk

    @torch.no_grad()
    def blocks(
        self, images: Images, indices: Tensor, sampling: Sampling = "exact", hidden: bool = False
    ) -> Iterator[Block]:
        reduced = sampling == "screen" and self.can_screen
        dtype = quickest_dtype(images.device) if reduced else torch.float32
        sampling = "moments" if sampling == "screen" else sampling
        trunks = [fold(network.trunk, dtype) for network in self.networks]
        for part in indices.split(self._block_size(images, sampling)):
            plain = None
            if hidden or not self.sampled_trunk:
                plain = _features(trunks[0], images, part, dtype)
            if sampling == "none":
                logits = [torch.zeros(len(part), 0, 0, device=images.device)]
            elif self.sampled_trunk:
                logits = [self._whole_sample(t, images, part) for t in range(self.draws)]
            else:
                features = [plain, *(_features(trunk, images, part) for trunk in trunks[1:])]
                logits = [
                    _logits(*pair, sampling) for pair in zip(self.heads, features, strict=True)
                ]
            yield Block(
                logits[0] if len(logits) == 1 else torch.cat(logits, dim=1),
                self.heads[0].hidden(plain.float()) if hidden and plain is not None else None,
            )

    def probs(self, images: Images, indices: Tensor, sampling: Sampling = "exact") -> Tensor:
        """[n, samples, classes], all at once. Use `blocks` for a pool."""
        return torch.cat([block.probs for block in self.blocks(images, indices, sampling)])

    def _whole_sample(self, sample: int, images: Images, part: Tensor) -> Tensor:
        """When convolutions are sampled too, each sample needs its own pass through the trunk."""
        network, seed = self.networks[0], derive_seed(self.seed, sample)
        generator = None if images.values.is_meta else Generator(images.device).manual_seed(seed)
        with holding({layer: layer.draw(1, generator)[0] for layer in self.sampled_trunk}):
            features = _features(fold(network.trunk), images, part)
        return SampledHead(network, 1, seed).from_weights(features)

    def _block_size(self, images: Images, sampling: Sampling) -> int:
        network = self.networks[0]
        (classes, units), width = network.output.weight.shape, network.hidden.weight.shape[1]
        per_image = max(width, self.draws * len(self.networks) * max(units, classes))
        if not images.values.is_cpu:
            return max(1, 16 * _BLOCK_VALUES // per_image)
        # Small blocks stay in the cache; large ones spread the cost of reading all drawn weights.
        return max(1, _BLOCK_VALUES // per_image // (4 if sampling == "moments" else 1))


def _features(
    trunk: Callable[[Tensor], Tensor],
    images: Images,
    indices: Tensor,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    pixels = _EIGHT_BIT_TRUNK_PIXELS if dtype == torch.int8 else _CPU_TRUNK_PIXELS
    pixels = pixels if images.values.is_cpu else _GPU_TRUNK_PIXELS
    chunk = max(4, pixels // math.prod(images.shape[1:]))
    parts = [trunk(images.take(part)) for part in indices.split(chunk)]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _logits(head: SampledHead, features: Tensor | None, sampling: Sampling) -> Tensor:
    assert features is not None
    if sampling == "moments" and head.has_moments:
        return head.from_moments(features)
    if sampling == "exact" and head.moments_are_exact:
        return head.from_moments(features)
    return head.from_weights(features.float())
