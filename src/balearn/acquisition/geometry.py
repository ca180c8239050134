"""Selectors that use where the images lie in feature space."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from balearn.acquisition.distances import Targets, centred, distances_to, polar
from balearn.acquisition.ranking import chunks, positive, top
from balearn.acquisition.scores import rivals


def density(k: int, scores: Tensor, features: Tensor, *, beta: float) -> Tensor:
    """The best by score × (mean cosine similarity to the pool) ** beta."""
    directions, _ = polar(features)
    similarity = directions @ directions.mean(dim=0)  # the mean of all pairs, in linear time
    return top(positive(scores).log() + beta * positive(similarity).log(), k)


def diverse(k: int, scores: Tensor, features: Tensor) -> Tensor:
    """The best score first, then greedily by score × distance to the nearest image chosen."""
    (points,) = centred(features)
    unbounded = torch.full_like(points[:, 0], torch.inf)
    return _farthest_first(k, points, int(scores.argmax()), unbounded, positive(scores))


def coreset(k: int, features: Tensor, labelled_features: Tensor) -> Tensor:
    """Greedy k-centre: each pick is the farthest from all that is labelled or chosen."""
    points, labelled = centred(features, labelled_features)
    nearest = torch.full_like(points[:, 0], torch.inf)
    if len(labelled) == 0:
        first = torch.linalg.vector_norm(points, dim=1).argmax()
    else:
        targets = Targets(labelled)
        for part in chunks(len(points), max(len(labelled) // 4, points.shape[1]), points.device):
            nearest[part] = targets.squared_distances(points[part]).amin(dim=1).sqrt()
        first = nearest.argmax()
    return _farthest_first(k, points, int(first), nearest, 1.0)


def _farthest_first(
    k: int, points: Tensor, first: int, nearest: Tensor, weights: Tensor | float
) -> Tensor:
    chosen = [first]
    while len(chosen) < k:
        nearest = torch.minimum(nearest, distances_to(points, chosen[-1]))
        nearest[chosen[-1]] = -1  # below any duplicate of it
        chosen.append(int((weights * nearest).argmax()))
    return torch.tensor(chosen)


def badge(k: int, probs: Tensor, features: Tensor, *, origin: bool, rng: Generator) -> Tensor:
    """k-means++ on the last layer's gradients at the predicted labels, from the longest one.

    A gradient is the outer product of p - onehot(prediction) and the features, so the distance
    between two follows from the lengths and angles of those factors. With `origin`, the zero
    gradient counts as chosen already, so that no pick goes to an image the model is sure of.
    """
    others = rivals(probs)
    predicted = probs.mean(dim=1).argmax(dim=1, keepdim=True)
    errors, error_length = polar(others.scatter(1, predicted, -others.sum(dim=1, keepdim=True)))
    directions, feature_length = polar(features)
    length = error_length * feature_length / positive(feature_length.max())

    chosen = [int(length.argmax())]
    nearest = length.square().cpu().numpy() if origin else np.full(len(length), np.inf)
    while len(chosen) < k:
        last = chosen[-1]
        # u and v are 1 - cosine. In this form nothing cancels, so a duplicate is at exactly 0.
        u, v = (distances_to(unit, last).square() / 2 for unit in (errors, directions))
        squared = (length - length[last]).square() + 2 * length * length[last] * (u + v - u * v)
        nearest = np.minimum(nearest, squared.clamp_min(0).cpu().numpy())
        weights = nearest.copy() if nearest.any() else np.ones_like(nearest)
        weights[chosen] = 0
        chosen.append(int(rng.choice(len(weights), p=weights / weights.sum())))
    return torch.tensor(chosen)
