"""The thesis's MNIST experiment in plain PyTorch, as its text describes it."""

import copy

import torch
from bench import SAMPLES
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

BATCH = 128


def same_network(ours, probe):
    """Trunk and head with balearn's weights, checked on the images `probe`."""
    trunk = nn.Sequential(
        *(nn.Conv2d(1, 32, 4, bias=False), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Conv2d(32, 32, 4, bias=False), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.MaxPool2d(2), nn.Flatten()),
    )
    head = nn.Sequential(
        *(nn.Dropout(ours.hidden.strength), nn.Linear(3872, 128, bias=False), nn.BatchNorm1d(128)),
        *(nn.ReLU(), nn.Dropout(ours.output.strength), nn.Linear(128, 10)),
    )
    trunk.load_state_dict(ours.trunk.state_dict())
    by_channel = ours.hidden.weight.view(128, 121, 32).mT.flatten(1)
    head[1].load_state_dict({"weight": by_channel})
    head[2].load_state_dict(ours.norm.state_dict())
    head[5].load_state_dict(ours.output.layer.state_dict())
    network = nn.Sequential(trunk, head).to(probe.device).eval()
    torch.testing.assert_close(network(probe), ours.eval()(probe), atol=1e-3, rtol=1e-3)
    return network


@torch.no_grad()
def predict(network, images):
    """The trunk once, then a loop over samples: [images, samples, classes]."""
    trunk, head = network.eval()
    head[0].train()
    head[4].train()
    parts = []
    for batch in images.split(BATCH):
        features = trunk(batch)
        parts.append(torch.stack([head(features).softmax(dim=1) for _ in range(SAMPLES)], dim=1))
    return torch.cat(parts)


def bald(probs):
    return torch.special.entr(probs.mean(1)).sum(1) - torch.special.entr(probs).sum(2).mean(1)


def step(network, optimiser, images, labels):
    optimiser.zero_grad()
    functional.cross_entropy(network(images), labels).backward()
    optimiser.step()


def train(network, train_set, validation_set, epochs, hyperparameters):
    optimiser = torch.optim.Adam(network.parameters(), hyperparameters["learning_rate"])
    loader = DataLoader(TensorDataset(*train_set), hyperparameters["batch_size"], shuffle=True)
    lowest, best = float("inf"), None
    for _ in range(epochs):
        network.train()
        for images, labels in loader:
            step(network, optimiser, images, labels)
        images, labels = validation_set
        loss = functional.nll_loss(predict(network, images).mean(dim=1).log(), labels).item()
        if loss < lowest:
            lowest, best = loss, copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
