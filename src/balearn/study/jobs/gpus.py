"""Giving each job on one machine its own GPU, which Snakemake does not do."""

import os
import socket
import time
from functools import cache
from pathlib import Path
from typing import IO

from balearn.base.hardware import visible_gpus
from balearn.base.locks import try_lock


@cache
def claim_gpu(locks: Path, jobs_per_gpu: int) -> IO[str] | None:
    """Wait for a place on a GPU, and hide the others. Call it before CUDA starts.

    The process keeps the place until it ends. Under Slurm, a job sees only its own GPU anyway.
    """
    gpus = visible_gpus()
    if len(gpus) < 2:
        return None
    while True:
        # Every GPU gets one job before any gets a second.
        for place in range(jobs_per_gpu):
            for gpu in gpus:
                name = f"gpu-{socket.gethostname()}-{gpu}-{place}".replace("/", "_")
                if lock := try_lock(locks / name):
                    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                    return lock
        time.sleep(0.5)
