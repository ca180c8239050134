"""Samples around the calibrated prediction, for the functions that need them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Generator, Tensor

from balearn.models.inputs import Images
from balearn.models.posteriors.gp.embedding import Embedding
from balearn.models.posteriors.gp.learning import Fitted
from balearn.models.posteriors.gp.process import Draws
from balearn.models.prediction import Block, Predictor, Sampling, no_logits

PRIOR_DEVIATION = 3.0  # of a logit
_BLOCK_VALUES, _BLOCK, _SHARING = 2**20, 2048, 8
_TOLERANCE, _ITERATIONS = 1e-5, 200


@dataclass(frozen=True)
class GaussianProcessPredictor(Predictor):
    embedding: Embedding
    fitted: Fitted
    samples: int
    seed: int

    def blocks(
        self, images: Images, indices: Tensor, sampling: Sampling = "exact", hidden: bool = False
    ) -> Iterator[Block]:
        if sampling == "none":
            for part in indices.split(_BLOCK):
                yield Block(no_logits(part), self.embedding(images.take(part)) if hidden else None)
            return
        size = min(max(_BLOCK_VALUES // self._noise.numel(), 1), _BLOCK)
        # Products with many labels are slow for a few images, so several blocks share them.
        for shared in indices.split(min(_SHARING * size, _BLOCK) if self.fitted.vote else size):
            points, means = self._means(images.take(shared))
            pieces = (
                each.split(size) for each in (points, means, self._noise_at(points, sampling))
            )
            for part, mean, noise in zip(*pieces, strict=True):
                yield Block(around(mean, noise), part if hidden else None)

    def mean_blocks(self, images: Images, indices: Tensor, hidden: bool = False) -> Iterator[Block]:
        for part in indices.split(_BLOCK):
            points, means = self._means(images.take(part))
            yield Block(means[:, None], points if hidden else None)

    def logits(self, inputs: Tensor) -> Tensor:
        points, means = self._means(inputs)
        return around(means, self._noise_at(points, "joint"))

    def _means(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        points = self.embedding(inputs)
        return points, self.fitted.logits(self.embedding, inputs, points)

    def _noise_at(self, points: Tensor, sampling: Sampling) -> Tensor:
        if sampling == "joint":
            noise = self._draws(points).view(-1, *self._noise.shape)
        else:
            noise = self.fitted.regression.variance(points).sqrt()[:, None, None] * self._noise
        return PRIOR_DEVIATION * noise

    @cached_property
    def _noise(self) -> Tensor:
        """[samples, classes]"""
        weights = self.fitted.weights
        shape = self.samples, weights.shape[1]
        return torch.randn(shape, generator=self._generator(), device=weights.device)

    @cached_property
    def _draws(self) -> Draws:
        return self.fitted.regression.draw(self._noise.numel(), self._generator())

    def _generator(self) -> Generator:
        return Generator(self.fitted.weights.device).manual_seed(self.seed)


def around(logits: Tensor, noise: Tensor) -> Tensor:
    """`noise` plus a shift for each image and class: [n, samples, classes].

    Noise alone would blur the prediction. The shift, found by Sinkhorn's iteration, makes the
    samples' mean probabilities equal softmax(`logits`) again.
    """
    wanted = logits.log_softmax(dim=1)
    factors, probs = noise.exp(), wanted.exp()[:, None]
    gains = torch.ones_like(probs)
    for _ in range(_ITERATIONS):
        totals = (gains * probs) @ factors.mT
        ratios = gains * (totals.reciprocal() @ factors) / noise.shape[1]
        gains /= ratios
        if ((ratios - 1) * probs).abs().max() < _TOLERANCE:
            break
    return noise + wanted[:, None] + gains.log()
