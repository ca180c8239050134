import numpy as np
import pytest
from scipy.special import softmax


@pytest.fixture(scope="session")
def make_probs():
    """Seeded float64 probabilities [pool, samples, classes], with images of differing character."""

    def make(pool, samples, classes, seed=0, spread=2.0):
        rng = np.random.default_rng(seed)
        shared = rng.normal(size=(pool, 1, classes))
        return softmax(shared + spread * rng.normal(size=(pool, samples, classes)), axis=2)

    return make
