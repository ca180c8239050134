"""Labels guessed for pool images. They last half a round, so no mistake is ever stored."""

import math

import torch
from torch import Tensor

from balearn.models.network import Classifier
from balearn.models.network_prediction import mean_logits
from balearn.models.task import Labelled, TrainingTask

_TRUST_SCALE = 4  # labels a class


def pseudo_labels(network: Classifier, task: TrainingTask) -> Labelled:
    """The surest guesses in a fresh sample of the pool."""
    pool, labels = task.pool, task.train.labels
    sample = pool[torch.randperm(len(pool), device=pool.device)[: task.options["pool_sample"]]]
    known = labels.unique()
    # With no noise, so that every model guesses alike.
    probs = mean_logits(network, task.images, sample)[:, known].softmax(dim=1)
    # Trusting early would hide from acquisition the very images that need a true label.
    trust = 1 - math.exp(-len(labels) / len(known) / _TRUST_SCALE)
    kept = surest_by_class(probs, min(trust, task.options["trusted_share"]))
    return Labelled(sample[kept], known[probs[kept].argmax(dim=1)])


def surest_by_class(probs: Tensor, share: float) -> Tensor:
    """Positions of the `share` of each predicted class with the widest margins.

    One threshold for all would starve the hard classes; one quota for all would fill a rare class
    with other classes' images.
    """
    best, guesses = probs.topk(2, dim=1)
    order = (best[:, 0] - best[:, 1]).argsort(descending=True, stable=True)
    ranked = guesses[order, 0]
    groups = (order[ranked == label] for label in ranked.unique())
    return torch.cat([group[: math.ceil(share * len(group))] for group in groups])
