"""Baal scoring a pool with BALD, set up in each way that gives 40 different samples."""

import copy

import numpy as np
import torch
from baal.active.heuristics import BALD
from baal.bayesian.caching_utils import LRUCacheModule, MCCachingModule
from baal.bayesian.consistent_dropout import MCConsistentDropoutModule
from baal.bayesian.dropout import MCDropoutModule
from baal.modelwrapper import ModelWrapper, TrainingArgs
from bench import SAMPLES, seconds
from torch import nn


def _scorer(model, replicate, batch, before=lambda images: images):
    wrapper = ModelWrapper(model, TrainingArgs(replicate_in_memory=replicate, use_cuda=False))
    wrapper.eval()

    @torch.no_grad()
    def score(images):
        # Batch by batch, which spares Baal the cost of its data loader.
        logits = [wrapper.predict_on_batch(before(part), SAMPLES) for part in images.split(batch)]
        return np.argsort(-BALD().get_uncertainties(torch.cat(logits).cpu().numpy()))[:10]

    return score


def whole_model(network):
    """Baal is given the network, as its documentation has it."""
    for batch in (32, 128, 512):
        trunk, head = copy.deepcopy(network)
        cached = nn.Sequential(LRUCacheModule(trunk), MCDropoutModule(head))
        yield f"cached trunk, batch {batch}", _scorer(cached, False, batch), batch
    cached = MCCachingModule(MCDropoutModule(copy.deepcopy(network)))
    yield "cached layers", _scorer(cached, False, 16), 16
    yield (
        "consistent dropout",
        _scorer(MCConsistentDropoutModule(copy.deepcopy(network)), True, 4),
        4,
    )
    yield "defaults", _scorer(MCDropoutModule(copy.deepcopy(network)), True, 32), 8


def head_only(network):
    """The caller runs the trunk, and Baal is given only the head."""
    for batch in (16, 32, 128):
        trunk, head = copy.deepcopy(network).eval()
        consistent = MCConsistentDropoutModule(head)
        yield (
            f"consistent dropout, batch {batch}",
            _scorer(consistent, True, batch, trunk),
            4 * batch,
        )


def fastest(candidates, images):
    """The name and scorer of the set-up that wins a short trial."""
    rates = {}
    for name, score, count in candidates:
        score(images[count : 2 * count])
        rates[name] = (count / seconds(score, images[:count]), score)
    print("Baal, images per second:", {name: round(rate) for name, (rate, _) in rates.items()})
    best = max(rates, key=lambda name: rates[name][0])
    return best, rates[best][1]
