"""A user's function, posterior, recipe and network, in one file outside the package."""

import torch
from torch import nn
from torch.nn import functional

import balearn


def spread(probs):
    return (probs.amax(dim=1) - probs.amin(dim=1)).sum(dim=1)


class Ridge(balearn.Posterior):
    """Bayesian linear regression on one-hot labels, in closed form."""

    def __init__(self, noise=20.0):
        self.noise = noise

    def fit(self, task):
        x, y = self.features(task.inputs), functional.one_hot(task.labels, task.classes).float()
        self.spread = torch.linalg.inv(x.T @ x + self.noise * torch.eye(x.shape[1]))
        self.mean = self.spread @ x.T @ y

    def logits(self, inputs, samples, generator):
        draws = torch.randn(samples, *self.mean.shape, generator=generator)
        weights = self.mean + 0.2 * torch.linalg.cholesky(self.spread) @ draws
        return 8 * (self.features(inputs) @ weights).transpose(0, 1)

    def covariance(self, inputs, others):
        return 1.6**2 * self.features(inputs) @ self.spread @ self.features(others).T


def train(task, previous):
    network = previous.network if previous else task.new_network()
    parameters = list(network.train().parameters())
    for _ in range(task.options.get("steps", 15)):
        loss = functional.cross_entropy(network(task.inputs), task.labels)
        for parameter, gradient in zip(
            parameters, torch.autograd.grad(loss, parameters), strict=True
        ):
            parameter.data -= 0.2 * gradient
    return network


class Net(nn.Module):
    """With batch norm, dropout as a module and as a function, and a `view`."""

    def __init__(self, classes):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4)
        self.dropout, self.output = nn.Dropout2d(0.1), nn.Linear(144, classes)

    def forward(self, x):
        x = self.dropout(self.norm(self.convolution(x)).relu()).view(-1, 144)
        return self.output(functional.dropout(x, 0.2, self.training))
