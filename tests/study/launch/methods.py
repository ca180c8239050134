"""A user's own methods, which the tests copy to lie beside a study file."""

import os
import signal
import time
from pathlib import Path

import torch
from torch import nn

import balearn

HERE = Path(__file__).parent
calls = 0


def gated(probs):
    """Margin, but it waits in its second round for as long as the file `closed` exists."""
    global calls
    calls += 1
    if calls == 2 and (HERE / "closed").exists():
        (HERE / f"waiting-{os.getpid()}").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
        while (HERE / "closed").exists():
            time.sleep(0.05)
    return balearn.score("margin", probs)


def unlucky(probs):
    """Margin, but killed in its second round for as long as the file `closed` exists."""
    global calls
    calls += 1
    if calls == 2 and (HERE / "closed").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return balearn.score("margin", probs)


def untidy(probs):
    """Leaves behind what would change any cell that shared its memory."""
    torch.Tensor.softmax = torch.nn.Linear.forward = torch.cat = None
    raise SystemExit(0)


def greedy(probs):
    return torch.empty(2**50)


def terminated(probs):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)


def trunk(shape):
    return nn.Sequential(nn.Conv2d(shape[0], 8, 3), nn.ReLU(), nn.Flatten())


class DropConnect(balearn.NoisyLayer):
    def draw(self, samples, generator):
        uniform = torch.rand(samples, *self.weight.shape, generator=generator)
        return self.weight * (uniform >= self.strength) / (1 - self.strength)
