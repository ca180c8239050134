import numpy as np
import pytest
from sklearn.datasets import load_digits


@pytest.fixture(scope="session")
def digits():
    """240 8-bit images of four classes, and their labels."""
    x, y = load_digits(n_class=4, return_X_y=True)
    return (x[:240].reshape(-1, 8, 8) * 15).astype(np.uint8), y[:240]


@pytest.fixture(scope="session")
def quick():
    return {"frugal": {"effort": 2, "pool_sample": 60}, "loop": {"samples": 5}, "device": "cpu"}
