"""balearn's BatchBALD beside batchbald_redux: the time, and the information in each one's batch.

    python benchmarks/batchbald.py [PROBS.npy] [--repeats N]

PROBS.npy is [pool, samples, classes]. Without it the samples are random, 2,000 × 40 × 10.
"""

import argparse
import contextlib
import io
import json
import time
import warnings

import numpy as np
import torch

import balearn
from balearn.acquisition.batchbald import TooFewSamplesWarning


def joint_information(probs, batch, draws=1_000_000):
    """Nats between the batch's labels and the weights, and the estimate's standard error.

    Plain Monte Carlo that shares no code with either selector: draw a sample, draw labels from it,
    and see how far the entropy over the samples has fallen. Every batch gets the same noise.
    """
    chosen = torch.as_tensor(probs)[sorted(batch)].double().cpu().numpy()
    _, samples, classes = chosen.shape
    rng, found = np.random.default_rng(0), []
    for start in range(0, draws, 20_000):
        truth = np.arange(start, min(start + 20_000, draws)) % samples
        posterior = np.ones((len(truth), samples))
        for image in chosen:
            labels = (rng.random((len(truth), 1)) > image.cumsum(axis=1)[truth]).sum(axis=1)
            posterior *= image.T[labels.clip(max=classes - 1)]
            posterior /= posterior.sum(axis=1, keepdims=True)
        found.append(np.log(samples) + (posterior * np.log(posterior.clip(1e-300))).sum(axis=1))
    found = np.concatenate(found)
    return float(found.mean()), float(found.std() / np.sqrt(draws))


def compare(probs, repeats=3, batch=10, peer_samples=10_000, peer_repeats=None):
    """For each side: the seconds of each repeat, and each repeat's batch and its information."""
    from batchbald_redux.batchbald import get_batchbald_batch

    probs = torch.as_tensor(probs).float()
    # The peer runs in float32, as we do. The floor keeps its products from reaching 0 × log 0.
    log_probs = probs.clamp_min(1e-15).log()

    def ours(seed):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TooFewSamplesWarning)
            return balearn.select("batchbald", batch, probs=probs, seed=seed).tolist()

    def peer(seed):
        with torch.random.fork_rng(), contextlib.redirect_stderr(io.StringIO()):
            torch.manual_seed(seed)
            return get_batchbald_batch(log_probs, batch, peer_samples, dtype=torch.float32).indices

    ours(0)  # imports, which the peer has had too
    result = {"shape": list(probs.shape), "batch": batch, "peer_samples": peer_samples}
    sides = ("balearn", ours, repeats), ("batchbald_redux", peer, peer_repeats or repeats)
    for name, selector, count in sides:
        side = result[name] = {"seconds": [], "batches": [], "information": [], "error": []}
        for seed in range(count):
            start = time.perf_counter()
            chosen = selector(seed)
            side["seconds"].append(time.perf_counter() - start)
            information, error = joint_information(probs, chosen)
            side["batches"].append(chosen)
            side["information"].append(information)
            side["error"].append(error)

    def ratio(key, above, below):
        return float(np.median(result[above][key]) / np.median(result[below][key]))

    result["speedup"] = ratio("seconds", "batchbald_redux", "balearn")
    result["information_ratio"] = ratio("information", "balearn", "batchbald_redux")
    return result


def random_probs(pool=2000, samples=40, classes=10):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(pool, samples, classes, generator=generator).softmax(dim=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("probs", nargs="?")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    given = np.load(arguments.probs) if arguments.probs else random_probs()
    print(json.dumps(compare(given, arguments.repeats), indent=2))
