import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from balearn.models.inputs import Images
from balearn.training.clustering import first_batch

CPU = torch.device("cpu")


def test_each_cluster_gives_one_image_and_the_largest_comes_first():
    rng = np.random.default_rng(0)
    cluster = rng.permutation(np.repeat(np.arange(5), [80, 60, 40, 20, 8]))
    points = rng.normal(size=(5, 40))[cluster] + 0.1 * rng.normal(size=(len(cluster), 40))
    images = Images.of(points.astype(np.float32), CPU)
    chosen = first_batch(images, torch.arange(len(cluster)), 5, seed=0)
    assert cluster[chosen].tolist() == [0, 1, 2, 3, 4]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 30), st.integers(0, 35), st.sampled_from([1, 2, 256]), st.integers(1, 20))
def test_picks_are_distinct_and_repeatable_even_among_copies(size, count, levels, side):
    values = np.random.default_rng(0).integers(0, levels, (60, side, 2, 1), dtype=np.uint8)
    images, pool, state = Images.of(values, CPU), torch.arange(size) * 2, torch.get_rng_state()
    chosen = first_batch(images, pool, count, seed=3).tolist()
    assert len(set(chosen)) == len(chosen) == min(count, size)
    assert set(chosen) <= set(pool.tolist())
    assert chosen == first_batch(images, pool, count, seed=3).tolist()
    assert torch.equal(state, torch.get_rng_state())
