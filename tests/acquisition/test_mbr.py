import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import balearn
from balearn import InputError
from balearn.acquisition.dispatch import select
from balearn.acquisition.mbr import ANCHOR, expected_risk, harmonic_solution
from balearn.settings.functions import resolve_function


def graph(points, neighbours):
    squared = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(squared, np.inf)
    near = squared <= np.sort(squared)[:, [neighbours - 1]]
    return np.exp(-squared / squared[near].mean()) * (near | near.T)


def solve(weights, known, classes):
    """Every node's label probabilities, from scratch, given {node: label}."""
    free = [node for node in range(len(weights)) if node not in known]
    field = np.zeros((len(weights), classes))
    field[list(known), list(known.values())] = 1
    laplacian = np.diag(weights.sum(1) + ANCHOR) - weights
    pull = weights[free] @ field + ANCHOR / classes
    field[free] = np.linalg.solve(laplacian[np.ix_(free, free)], pull)
    return field


def risks_by_retraining(weights, known, classes):
    field = solve(weights, known, classes)
    return {
        node: sum(
            field[node, label] * (1 - solve(weights, known | {node: label}, classes).max(1)).sum()
            for label in range(classes)
        )
        for node in range(len(weights))
        if node not in known
    }


def mbr(k, pixels, labelled_pixels, labels, **options):
    given = {"pixels": pixels, "labelled_pixels": labelled_pixels, "labels": labels}
    inputs = {key: torch.as_tensor(value) for key, value in given.items()}
    return select(resolve_function("mbr", options), k, len(pixels), inputs, seed=0).tolist()


@pytest.mark.parametrize("classes, neighbours", [(2, 10), (4, 10), (3, 4)])
def test_equals_retraining_for_every_image_and_label(classes, neighbours):
    points = np.random.default_rng(classes).normal(size=(46, 5))
    pixels, labelled, labels = points[:40], points[40:], np.arange(6) % classes
    weights, known = graph(points, neighbours), dict(enumerate(labels, start=40))

    tensors = map(torch.from_numpy, (pixels, labelled, labels))
    field, covariance = harmonic_solution(*tensors, neighbours)
    np.testing.assert_allclose(field, solve(weights, known, classes)[:40], atol=1e-5)
    expected = list(risks_by_retraining(weights, known, classes).values())
    np.testing.assert_allclose(expected_risk(field, covariance), expected, rtol=1e-5)

    for _ in range(5):
        risks = risks_by_retraining(weights, known, classes)
        pick = min(risks, key=risks.get)
        known[pick] = solve(weights, known, classes)[pick].argmax()
    assert mbr(5, pixels, labelled, labels, neighbours=neighbours) == list(known)[6:]


def test_asks_once_about_each_cluster_that_has_no_label():
    centres = np.array([0, 60, 120, 180]).repeat([20, 20, 1200, 40])
    noise = np.random.default_rng(0).integers(0, 20, size=(len(centres), 30))
    pixels = (centres[:, None] + noise).astype(np.uint8)
    chosen = mbr(2, pixels[1:], pixels[[0, 20]], [4, 9])
    assert centres[1:][chosen].tolist() == [120, 180]


@pytest.mark.parametrize("pool", [1, 3, 15])
@pytest.mark.parametrize("labels", [[], [3], [0, 1]])
def test_identical_images_and_missing_classes_still_give_distinct_picks(pool, labels):
    labels = np.array(labels, dtype=int)
    assert sorted(mbr(20, np.ones((pool, 4)), np.ones((len(labels), 4)), labels)) == [*range(pool)]


def test_refuses_a_pool_beyond_its_limit():
    with pytest.raises(InputError, match="mbr takes a pool of at most 5,000 images, not 5,001"):
        mbr(1, np.zeros((5001, 1)), np.zeros((2, 1)), [0, 1])


def test_select_says_why_it_cannot_run_it():
    with pytest.raises(InputError, match="raw pixels"):
        balearn.select("mbr", 1, np.full((3, 1, 2), 0.5))
