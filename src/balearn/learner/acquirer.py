"""Choosing a batch. Everything here takes and returns positions in the learner's images."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from balearn.acquisition.dispatch import score, select
from balearn.acquisition.ranking import top
from balearn.backends.covariance import RBFKernel
from balearn.models.inputs import Images
from balearn.models.posteriors.base import Block, Predictor, Sampling
from balearn.models.task import Labelled
from balearn.settings.functions import Function

# Where the screen was measured to find the exact picks: see benchmarks/README.md.
SCREENED_BY_DEFAULT = {"least_confident", "margin", "entropy", "bald", "mean_std", "variance"}
LEAST_RESCORED_PER_PICK = 50
_SAFETY = 3  # times as far down the screen's ranking as the lowest pick
_STREAM_STEP = 256


def screens(function: Function, scoring: str) -> bool:
    module, _, name = function.target.partition(":")
    trusted = module == "balearn.acquisition.scores" and name in SCREENED_BY_DEFAULT
    return function.kind == "score" and (scoring == "screen" or (scoring == "auto" and trusted))


def rescored_count(pool: int, count: int, share: float) -> int:
    """How many images a screen passes on; the whole pool where it would not pay."""
    kept = max(math.ceil(share * pool), LEAST_RESCORED_PER_PICK * count)
    return kept if 2 * kept < pool else pool


@dataclass(frozen=True)
class Acquirer:
    function: Function
    predictor: Predictor
    images: Images
    scoring: str = "auto"
    rescore: float = 0.01
    pixels: Callable[[], Images] | None = None  # when `images` are a trunk's features
    targets: tuple[Images, Tensor] | None = None
    learner: Any = None
    kernel: RBFKernel | None = None

    def from_pool(self, count: int, pool: Tensor, labelled: Labelled, seed: int) -> Tensor:
        """The best `count` of `pool`, best first."""
        if len(pool) == 0:
            return pool
        if self.function.kind == "selector":
            inputs = self._selector_inputs(pool, labelled)
            return pool[select(self.function, count, len(pool), inputs, seed).to(pool.device)]
        kept = rescored_count(len(pool), count, self.rescore)
        if self.predictor.can_screen and screens(self.function, self.scoring) and kept < len(pool):
            return self._screened(count, pool, kept)
        return pool[top(self.scores(pool), count)]

    def _screened(self, count: int, pool: Tensor, kept: int) -> Tensor:
        """Score the screen's best `kept` exactly, and more if it ranked a pick low among them."""
        rough = self.scores(pool, "screen" if "samples" in self.function.needs else "mean_screen")
        ranked = pool[top(rough, len(pool))]
        exact = torch.empty(0, device=pool.device)
        while len(exact) < min(kept, len(pool)):
            exact = torch.cat([exact, self.scores(ranked[len(exact) : kept])])
            by_position = ranked[: len(exact)].argsort()  # so that ties go as with no screen
            ranks = by_position[top(exact[by_position], count)]
            kept = _SAFETY * (int(ranks.max()) + 1)
        return ranked[ranks]

    def from_stream(self, count: int, stream: Tensor, share: float, seed: int) -> Tensor:
        """Go down `stream` until `count` are chosen, or it runs dry."""
        return stream[label_or_drop(self._stream_scores(stream, seed), count, share)]

    def scores(self, indices: Tensor, sampling: Sampling = "exact") -> Tensor:
        scores = torch.empty(len(indices), device=indices.device)
        for rows, inputs in self._inputs(self.images, indices, sampling):
            scores[rows] = score(self.function, inputs)
        return scores

    def _inputs(
        self, images: Images, indices: Tensor, sampling: Sampling
    ) -> Iterator[tuple[slice, Mapping[str, Tensor]]]:
        needs, start = self.function.needs, 0
        if "probs" not in needs:
            sampling = "none"
        elif needs & {"joint", "targets"}:
            sampling = "joint"
        if sampling == "exact" and "samples" not in needs:
            blocks = self.predictor.mean_blocks(images, indices, "features" in needs)
        else:
            blocks = self.predictor.blocks(images, indices, sampling, "features" in needs)
        for block in blocks:
            yield slice(start, start := start + len(block.logits)), self._wanted(block)

    def _wanted(self, block: Block) -> dict[str, Tensor]:
        inputs = {} if block.hidden is None else {"features": block.hidden}
        if "samples" in self.function.needs:
            inputs["probs"] = block.probs
        elif "probs" in self.function.needs:
            inputs["probs"] = block.probs.mean(dim=1, keepdim=True)
        return inputs

    def _selector_inputs(self, pool: Tensor, labelled: Labelled) -> dict[str, Any]:
        needs = self.function.needs
        inputs: dict[str, Any] = self._whole(self.images, pool) | {"kernel": self.kernel}
        if "labelled_probs" in needs:
            inputs["labelled_probs"] = self._whole(self.images, labelled.indices)["probs"]
        if "labelled_features" in needs:
            inputs["labelled_features"] = self.predictor.features(self.images, labelled.indices)
        if "pixels" in needs:
            pixels = self.pixels() if self.pixels else self.images
            for name, indices in {"pixels": pool, "labelled_pixels": labelled.indices}.items():
                inputs[name] = pixels.take(indices.to(pixels.device)).flatten(1).to(pool.device)
        if needs & {"labels", "pixels"}:
            inputs["labels"] = labelled.labels
        if "targets" in needs and self.targets:
            inputs |= {f"target_{name}": x for name, x in self._whole(*self.targets).items()}
        if "learner" in needs:
            inputs |= {"learner": self.learner, "candidates": pool.cpu().numpy().copy()}
        return inputs

    def _whole(self, images: Images, indices: Tensor) -> dict[str, Tensor]:
        inputs: dict[str, Tensor] = {}
        if self.function.needs & {"probs", "features"}:
            for rows, parts in self._inputs(images, indices, "exact"):
                for name, part in parts.items():
                    if name not in inputs:
                        inputs[name] = part.new_empty(len(indices), *part.shape[1:])
                    inputs[name][rows] = part
        return inputs

    def _stream_scores(self, stream: Tensor, seed: int) -> Iterator[float]:
        generator = torch.Generator().manual_seed(seed)
        for part in stream.split(_STREAM_STEP) if len(stream) else ():
            if self.function.needs:
                yield from self.scores(part).tolist()
            else:
                yield from torch.rand(len(part), generator=generator).tolist()


def label_or_drop(scores: Iterable[float], count: int, share: float) -> list[int]:
    """Positions of the first `count` scores that rank in the top `share` of those seen so far.

    No decision looks ahead, so the first 1 / share - 1 images can only set the bar.
    """
    best: list[float] = []  # the top share, lowest first
    rest: list[float] = []  # negated, so highest first
    chosen = []
    for position, value in enumerate(scores):
        places = math.floor(share * (position + 1) + 1e-9)
        if len(best) < places and rest:
            # The top share has grown by one place.
            heapq.heappush(best, -heapq.heappop(rest))
        if best and value >= best[0]:
            chosen.append(position)
            if len(chosen) == count:
                break
        heapq.heappush(rest, -heapq.heappushpop(best, value))
    return chosen
