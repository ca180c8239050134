import torch, balearn


def spread(probs):
    return (probs.amax(dim=1) - probs.amin(dim=1)).sum(dim=1)


def trunk(shape):
    return torch.nn.Sequential(torch.nn.Conv2d(shape[0], 2, 3), torch.nn.ReLU(), torch.nn.Flatten())


class DropConnect(balearn.NoisyLayer):
    def draw(self, samples, generator):
        noise = torch.rand(
            samples, *self.weight.shape, generator=generator, device=self.weight.device
        )
        return self.weight * (noise >= self.strength) / (1 - self.strength)
