"""A training step at batch 32 beside plain PyTorch's, and whether `torch.compile` would pay."""

from dataclasses import replace

import bench
import plain
import torch
from bench import seconds, spread, table

from balearn.training.convergence import make_epochs

STEPS, REPEATS = 20, 15


def _milliseconds(steps):
    """Interleaved, so that a slow spell of the machine falls on all alike."""
    times = {name: [] for name in steps}
    for _ in range(1 + REPEATS):
        for name, step in steps.items():
            times[name].append(seconds(lambda s=step: [s() for _ in range(STEPS)]) * 1000 / STEPS)
    return {name: values[1:] for name, values in times.items()}


def run():
    task = bench.task(32)
    images = task.images.take(task.train.indices).flatten().view(32, 1, 28, 28)
    network = plain.same_network(task.new_network(), images).train()
    optimiser = torch.optim.Adam(network.parameters(), task.hyperparameters["learning_rate"])
    exact = replace(task, spec=replace(task.spec, precision="float32"))
    times = _milliseconds(
        {
            "Plain PyTorch": lambda: plain.step(network, optimiser, images, task.train.labels),
            "balearn": make_epochs(task.new_network(), task).run,
            "balearn, float32": make_epochs(exact.new_network(), exact).run,
        }
    )
    rows = [
        [
            name,
            spread(ms),
            spread([a / b for a, b in zip(times["Plain PyTorch"], ms, strict=True)], 2),
        ]
        for name, ms in times.items()
    ]
    table("A training step at batch 32", ["", "Milliseconds", "Ratio, repeat by repeat"], rows)


def run_compiled():
    task = bench.task(32)
    eager, compiled = (make_epochs(task.new_network(), task) for _ in range(2))
    compiled.network.compile()
    start_up = seconds(compiled.run)
    times = _milliseconds({"eager": eager.run, "compiled": compiled.run})
    table(
        "torch.compile",
        ["Eager step, ms", "Compiled step, ms", "Compiling, s"],
        [[spread(times["eager"]), spread(times["compiled"]), f"{start_up:.0f}"]],
    )
