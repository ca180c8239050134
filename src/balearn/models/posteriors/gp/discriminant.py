"""Linear discriminant analysis of the labels alone.

Least squares flattens the scores of a small class, and class means ignore how far out it lies. This
draws the border where unequal classes overlap.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from balearn.kernels.products import linear
from balearn.models.posteriors.gp.class_means import Pool, within_classes

SHRINKAGE = 0.05


class Discriminant(NamedTuple):
    """A Gaussian log likelihood for each class, up to a constant of the image."""

    slopes: Tensor  # [classes, width]
    bias: Tensor  # [classes]

    @classmethod
    def fit(cls, taught: Pool, labels: Tensor, classes: int, used: Tensor) -> "Discriminant":
        """From the rows `used` of the labelled points."""
        sizes = labels[used].bincount(minlength=classes).to(taught.points)
        sums = taught.points.new_zeros(classes, taught.points.shape[1])
        sums.index_add_(0, labels[used], taught.points[used])
        means, factor, typical = within_classes(sizes, sums, taught.second_moment(used), SHRINKAGE)
        slopes = torch.cholesky_solve(means.T, factor).T * (len(used) / typical)
        bias = -(slopes * means).sum(dim=1) / 2
        # A class with no label has no mean, and would otherwise claim the centre.
        return cls(slopes.contiguous(), torch.where(sizes > 0, bias, bias.min()))

    def __call__(self, points: Tensor) -> Tensor:
        return linear(points, self.slopes, self.bias)
