"""Predicting with trained networks: the trunk once per image, then every sample together."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

import torch
from torch import Generator, Tensor

from balearn.backends.precision import EightBitProducts, has_eight_bits, quickest_float
from balearn.backends.products import MaskedProducts, linear, sharing_pays
from balearn.base.seeds import derive_seed
from balearn.models.inputs import Images
from balearn.models.network import (
    Classifier,
    GaussianWeights,
    InputNoise,
    Network,
    holding,
    noisy_layers,
)
from balearn.models.own_networks import OwnPredictor, sample_outputs, split_for_passes
from balearn.models.posteriors.base import Block, Predictor, Sampling, no_logits
from balearn.models.trunks.inference import Operation, ThinnedTrunk, can_thin, fold, scale_and_shift
from balearn.models.trunks.rough import rough_copy

_CPU_TRUNK_PIXELS = 2**14 + 2**13  # a chunk's activations then stay in the cache
_EIGHT_BIT_TRUNK_PIXELS = 2**17 + 2**15  # those convolutions cost more to set up
_GPU_TRUNK_PIXELS = 2**20
_EXAMPLES = 64  # images, to which a rough trunk is fitted
_BLOCK_VALUES = 2**22  # in a block's largest tensor; 16 times this on a GPU
_SCREENS = ("screen", "mean_screen")

# Drawn weights held at once, in values. More samples than fit are drawn again, group by group.
MAX_DRAWN = 2**26


def network_predictor(networks: Sequence[Classifier], samples: int, seed: int) -> Predictor:
    ours = [network for network in networks if isinstance(network, Network)]
    return HeadPredictor(ours, samples, seed) if ours else OwnPredictor(networks, samples, seed)


@torch.no_grad()
def mean_logits(network: Classifier, images: Images, indices: Tensor) -> Tensor:
    """With no noise: [n, classes]."""
    if isinstance(network, Network):
        blocks = HeadPredictor([network], 1, 0).blocks(images, indices, "none", hidden=True)
        return torch.cat([network.output(block.hidden) for block in blocks])
    parts = split_for_passes(images, indices)
    return torch.cat([network.eval()(images.take(part)) for part in parts])


class HeadPredictor(Predictor):
    """An ensemble has several networks. It is stale once they are trained further."""

    @torch.no_grad()
    def __init__(self, networks: Sequence[Network], samples: int, seed: int | None) -> None:
        """With no `seed`, the head's noise comes from torch's global generator."""
        self.networks = [network.eval() for network in networks]
        self.seed = seed or 0  # of the trunk's noise
        first = self.networks[0]
        self.sampled_trunk = first.samples_every_layer
        self.draws = samples if first.sampled else 1
        self.heads = [SampledHead(network, self.draws, seed) for network in self.networks]

    @property
    def can_screen(self) -> bool:
        head, network = self.heads[0], self.networks[0]
        cheaper_head = head.has_moments and not head.moments_are_exact
        cheaper_trunk = network.mixed and has_eight_bits(head.shift.device)
        return (cheaper_head or cheaper_trunk) and not self.sampled_trunk

    @torch.no_grad()
    def blocks(
        self, images: Images, indices: Tensor, sampling: Sampling = "exact", hidden: bool = False
    ) -> Iterator[Block]:
        screens = sampling in _SCREENS and self.can_screen
        trunks = [_trunk(network, images, indices, screens) for network in self.networks]
        if sampling in _SCREENS and self.networks[0].mixed and _is_deep(self.networks[0]):
            sampling = "exact"
        elif sampling == "screen" or (sampling == "mean_screen" and not self.networks[0].mixed):
            sampling = "moments"
        for part in indices.split(self._block_size(images, sampling)):
            plain = None
            if hidden or not self.sampled_trunk:
                plain = trunks[0](part)
            if sampling == "none":
                logits = [no_logits(part)]
            elif self.sampled_trunk:
                logits = self._whole_samples(images, part)
            else:
                features = [plain, *(trunk(part) for trunk in trunks[1:])]
                logits = [
                    _logits(*pair, sampling) for pair in zip(self.heads, features, strict=True)
                ]
            yield Block(
                logits[0] if len(logits) == 1 else torch.cat(logits, dim=1),
                self.heads[0].hidden(plain.float()) if hidden and plain is not None else None,
            )

    def _whole_samples(self, images: Images, part: Tensor) -> list[Tensor]:
        """When the trunk is sampled too, each sample has features of its own."""
        network, seeds = self.networks[0], [derive_seed(self.seed, t) for t in range(self.draws)]
        features: Iterable[Tensor]
        if noisy_layers(network.trunk):
            features = (_sampled_features(network, images, part, seed) for seed in seeds)
        elif images.device.type == "cpu" and can_thin(network.trunk):
            features = self._thinned(images.take(part))
        else:
            features = sample_outputs(network.trunk, images.take(part), self.draws, self.seed)
        pairs = zip(seeds, features, strict=True)
        return [SampledHead(network, 1, seed).from_weights(sample) for seed, sample in pairs]

    @cached_property
    def _thinned(self) -> ThinnedTrunk:
        return ThinnedTrunk(self.networks[0].trunk, self.draws, self.seed)

    def _block_size(self, images: Images, sampling: Sampling) -> int:
        network = self.networks[0]
        (classes, units), width = network.output.weight.shape, network.hidden.weight.shape[1]
        per_image = max(width, self.draws * len(self.networks) * max(units, classes))
        if network.trunk_dropout:
            per_image = max(per_image, self.draws * width, math.prod(images.shape))
        if images.device.type != "cpu":
            return max(1, 16 * _BLOCK_VALUES // per_image)
        # Small blocks stay in the cache; large ones spread the cost of reading all drawn weights.
        return max(1, _BLOCK_VALUES // per_image // (4 if sampling == "moments" else 1))


def _is_deep(network: Network) -> bool:
    """Then the head and the first layers cost little, and a screen gains by keeping them exact."""
    return sum(each.numel() for each in network.trunk.parameters()) > network.hidden.weight.numel()


def _trunk(network: Network, images: Images, indices: Tensor, screens: bool) -> Operation:
    """From some of `indices` to their features."""
    dtype = quickest_float(images.device) if screens or network.is_reduced else torch.float32
    if screens and has_eight_bits(images.device) and len(indices):
        example = images.take(indices[:: math.ceil(len(indices) / _EXAMPLES)])
        rough = rough_copy(
            network.trunk, example, dtype, prune=network.mixed and not _is_deep(network)
        )
        return partial(_features, rough, images, pixels=_EIGHT_BIT_TRUNK_PIXELS)
    pixels = _CPU_TRUNK_PIXELS * torch.float32.itemsize // dtype.itemsize
    return partial(_features, fold(network.trunk, dtype), images, pixels=pixels)


def _features(
    trunk: Operation, images: Images, indices: Tensor, pixels: int = _CPU_TRUNK_PIXELS
) -> Tensor:
    pixels = pixels if images.device.type == "cpu" else _GPU_TRUNK_PIXELS
    chunk = max(4, pixels // math.prod(images.shape[1:]))
    parts = [trunk(images.take(part)) for part in indices.split(chunk)]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _sampled_features(network: Network, images: Images, part: Tensor, seed: int) -> Tensor:
    """Through one draw of the convolutions' weights."""
    generator = None if images.device.type == "meta" else Generator(images.device).manual_seed(seed)
    with holding({layer: layer.draw(1, generator)[0] for layer in noisy_layers(network.trunk)}):
        if network.trunk_dropout:
            return sample_outputs(network.trunk, images.take(part), 1, seed)[0]
        return _features(fold(network.trunk), images, part)


def _logits(head: "SampledHead", features: Tensor | None, sampling: Sampling) -> Tensor:
    assert features is not None
    if sampling == "mean_screen" and head.has_moments:
        return head.from_means(features)
    if sampling == "moments" and head.has_moments:
        return head.from_moments(features)
    if sampling == "exact" and head.moments_are_exact:
        return head.from_moments(features)
    return head.from_weights(features)


class SampledHead:
    """All samples through the head together: features [n, width] to logits [n, samples, classes].

    Sample t is the same network for every image, so no result depends on how images are chunked.
    """

    def __init__(self, network: Network, samples: int, seed: int | None) -> None:
        self.layer, self.seed, self.samples = network.hidden, seed, samples
        self.sampled, self.is_reduced = network.sampled, network.is_reduced
        weight = self.layer.weight
        scale, self.shift = scale_and_shift(network.norm, weight, self.layer.layer.bias)
        self.scale = scale[:, None]
        self.mean_weight = weight * self.scale
        output = network.output
        drawn = (
            output.draw(samples, self._generator("output")) if self.sampled else output.weight[None]
        )
        self.output_weights, self.output_bias = drawn.mT, output.layer.bias

    @property
    def has_moments(self) -> bool:
        return self.sampled and isinstance(self.layer, InputNoise | GaussianWeights)

    @property
    def moments_are_exact(self) -> bool:
        """For any one image. They never are for several together."""
        return self.sampled and isinstance(self.layer, GaussianWeights)

    def hidden(self, features: Tensor) -> Tensor:
        """The hidden layer with no noise."""
        return self._unrectified(features).relu_()

    def _unrectified(self, features: Tensor) -> Tensor:
        if features.dtype == self.mean_weight.dtype:
            return linear(features, self.mean_weight, self.shift)
        return linear(features, self.mean_weight.to(features.dtype)) + self.shift

    def from_weights(self, features: Tensor) -> Tensor:
        """One matrix product over every sample's weights, or less where masks can share it."""
        if not self.sampled:
            return self._logits(self.hidden(features)[:, None])
        if self._holds_input_noise and sharing_pays(features, self.samples):
            if self.layer.is_mask:
                hidden = self._masked_products(features).add_(self.shift[:, None])
                return self._logits(hidden.relu_().permute(2, 0, 1))
            if self.is_reduced:
                # Only the noise is in eight bits, and its rounding is a little more noise.
                hidden = self._deviations(features).add_(self._unrectified(features)[:, None])
                return self._logits(hidden.relu_())
        features = features.float()
        groups = [
            linear(features, weights.flatten(0, 1), self.shift.repeat(len(weights)))
            for weights in (self._held_weights or self._weight_groups())
        ]
        hidden = groups[0] if len(groups) == 1 else torch.cat(groups, dim=1)
        return self._logits(hidden.relu_().view(len(features), self.samples, -1))

    def from_means(self, features: Tensor) -> Tensor:
        """A single network, whose weights are the mean of the samples'."""
        hidden = (linear(features, self._moments[0].to(features.dtype)) + self.shift).relu_()
        return linear(hidden, self.output_weights.mean(dim=0).T, self.output_bias)[:, None]

    def from_moments(self, features: Tensor) -> Tensor:
        """Hidden units drawn from their mean and variance: two small products for all samples."""
        mean_weight, weight_variance = self._moments
        squares = features.square()
        mean = linear(features, mean_weight.to(features.dtype)) + self.shift
        deviation = linear(squares, weight_variance.to(features.dtype)).float().sqrt_()
        noise = self._unit_noise(squares)
        return self._logits(torch.addcmul(mean, deviation, noise[:, None]).relu_().transpose(0, 1))

    def _logits(self, hidden: Tensor) -> Tensor:
        # Classes go before images in memory: reductions over ten classes then vectorise.
        logits = torch.bmm(self.output_weights.mT, hidden.permute(1, 2, 0)).permute(2, 0, 1)
        return logits if self.output_bias is None else logits.add_(self.output_bias)

    def _generator(self, *purpose: int | str) -> Generator | None:
        device = self.shift.device
        if self.seed is None or device.type == "meta":
            return None
        return Generator(device).manual_seed(derive_seed(self.seed, *purpose))

    @cached_property
    def _multipliers(self) -> Tensor:
        assert isinstance(self.layer, InputNoise)
        return self.layer.multipliers(self.samples, self._generator("hidden"))

    @property
    def _holds_input_noise(self) -> bool:
        fits = self.samples * self.mean_weight.numel() <= MAX_DRAWN
        return fits and isinstance(self.layer, InputNoise)

    @cached_property
    def _masked_products(self) -> MaskedProducts:
        weight = self.mean_weight / (1 - self.layer.strength)
        return MaskedProducts(
            weight.bfloat16() if self.is_reduced else weight, self._multipliers > 0
        )

    @cached_property
    def _deviations(self) -> EightBitProducts:
        return EightBitProducts(self.mean_weight * (noise - 1) for noise in self._multipliers)

    @cached_property
    def _held_weights(self) -> list[Tensor]:
        fits = self.samples * self.mean_weight.numel() <= MAX_DRAWN
        return list(self._weight_groups()) if fits else []

    def _weight_groups(self) -> Iterator[Tensor]:
        step = max(1, MAX_DRAWN // self.mean_weight.numel())
        for start in range(0, self.samples, step):
            if isinstance(self.layer, InputNoise):
                yield self.mean_weight * self._multipliers[start : start + step, None]
            else:
                count = min(step, self.samples - start)
                yield self.layer.draw(count, self._generator("hidden", start)) * self.scale

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        if isinstance(self.layer, InputNoise):
            # The mean of the very samples that exact scoring uses, to share their sampling error.
            mean = self.mean_weight * self._multipliers.mean(dim=0)
            return mean, self.mean_weight.square() * self.layer.multiplier_variance()
        assert isinstance(self.layer, GaussianWeights)
        return self.mean_weight, self.layer.variance() * self.scale.square()

    @cached_property
    def _independent_noise(self) -> Tensor:
        generator, device = self._generator("units"), self.shift.device
        return torch.randn(self.samples, len(self.shift), generator=generator, device=device)

    def _unit_noise(self, squares: Tensor) -> Tensor:
        """[samples, hidden], of variance 1."""
        if not isinstance(self.layer, InputNoise):
            return self._independent_noise
        # Units that share inputs move together. The true noise at a typical image keeps that.
        typical = squares.mean(dim=0, keepdim=True).float()
        centred = self._multipliers - self._multipliers.mean(dim=0)
        deviation = linear(typical, self._moments[1]).sqrt().clamp_min(1e-20)
        return linear(centred * typical.sqrt(), self.mean_weight) / deviation
