"""The thesis's recipe: a short warm start where that works, and from scratch otherwise."""

from balearn.models.task import Trained, TrainingTask
from balearn.training.convergence import fit


def has_grown(size: int, since: int, share: float) -> bool:
    return (size - since) / since >= share


def train(task: TrainingTask, previous: Trained | None) -> Trained:
    options, size, wasted = task.options, len(task.train), 0
    if previous and not has_grown(size, previous.memory["scratch_size"], options["retrain_growth"]):
        warm = fit(previous.network, task, min(options["warm_epochs"], options["max_epochs"]))
        assert previous.validation_loss is not None
        if warm.converged and warm.loss < previous.validation_loss:
            return Trained(previous.network, False, warm.epochs, warm.loss, previous.memory)
        wasted = warm.epochs
    network = task.new_network()
    scratch = fit(network, task, options["max_epochs"])
    return Trained(network, True, wasted + scratch.epochs, scratch.loss, {"scratch_size": size})
