"""The recipe of Gal, Islam and Ghahramani (2017): from scratch, with a tuned weight decay."""

from balearn.models.task import Trained, TrainingTask
from balearn.training.convergence import fit
from balearn.training.recipes.thesis import has_grown


def train(task: TrainingTask, previous: Trained | None) -> Trained:
    options, size = task.options, len(task.train)
    decays, tuned_size = options["weight_decays"], size
    if previous and not has_grown(size, previous.memory["tuned_size"], options["retune_growth"]):
        decays, tuned_size = [previous.memory["weight_decay"]], previous.memory["tuned_size"]
    networks = {decay: task.new_network() for decay in decays}
    fits = {decay: fit(net, task, options["max_epochs"], decay) for decay, net in networks.items()}
    best = min(fits, key=lambda decay: fits[decay].loss)
    epochs = sum(tried.epochs for tried in fits.values())
    memory = {"weight_decay": best, "tuned_size": tuned_size}
    return Trained(networks[best], True, epochs, fits[best].loss, memory)
