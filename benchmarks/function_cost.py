"""Each function's time and extra memory to pick a batch from a large pool.

    python benchmarks/function_cost.py [--pool N]

Run alone, it uses random inputs, on which BatchBALD can prune least.
"""

import argparse
import ctypes
import gc
import re
import statistics
import time
import warnings
from pathlib import Path

import torch

import balearn
from balearn.acquisition.batchbald import TooFewSamplesWarning
from balearn.settings.functions import FUNCTIONS


def _megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def _reset_peak():
    """Start a new high-water mark, and return the memory in use. None without Linux and glibc."""
    gc.collect()
    try:
        ctypes.CDLL(None).malloc_trim(0)  # or a function could hide in what the last one freed
        Path("/proc/self/clear_refs").write_text("5")
        return _megabytes("VmRSS")
    except (AttributeError, OSError):
        return None


def measure(probs, features, labelled_features, batch=10, repeats=3):
    """A row per function that `balearn.select` takes, with its input checks counted.

    `seconds` is the median of `repeats`; `extra_mb` is the largest rise in resident memory.
    """
    rows = []
    for name, function in FUNCTIONS.items():
        if "pixels" in function.needs:
            continue
        seconds, rises = [], []
        extra = {"labelled_probs": probs[: len(labelled_features)]} if name == "bait" else {}
        for seed in range(repeats):
            before = _reset_peak()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", TooFewSamplesWarning)
                start = time.perf_counter()
                balearn.select(name, batch, probs, features, labelled_features, seed, **extra)
                seconds.append(time.perf_counter() - start)
            if before is not None:
                rises.append(_megabytes("VmHWM") - before)
        rows.append(
            {
                "function": name,
                "seconds": statistics.median(seconds),
                "repeats": seconds,
                "extra_mb": max(rises, default=None),
            }
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pool", type=int, default=60_000)
    pool = parser.parse_args().pool
    torch.manual_seed(0)
    inputs = torch.randn(pool, 40, 10).softmax(dim=2), torch.rand(pool, 128), torch.rand(5000, 128)
    for row in measure(*inputs):
        memory = "not measured" if row["extra_mb"] is None else f"{row['extra_mb']:6.0f} MB"
        print(f"{row['function']:18}{row['seconds']:7.2f} s {memory}")
