from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from skactiveml.base import SkactivemlClassifier
from skactiveml.pool import Badge, CoreSet

import balearn


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_drawn_from(draws, chances):
    counts = Counter(draws)
    assert counts.keys() <= chances.keys()
    expected = np.array(list(chances.values()))
    observed = [counts[outcome] for outcome in chances]
    assert stats.chisquare(observed, expected / expected.sum() * len(draws)).pvalue > 1e-3


@pytest.mark.parametrize("base", ["entropy", "margin", "bald", "egl"])
@pytest.mark.parametrize("beta", [0, 1, 4.5])
def test_density_equals_the_quadratic_formula(base, beta, make_probs):
    probs, features = make_probs(60, 5, 4), normal(60, 6).clip(0) + 0.01
    similarity = (1 - cdist(features, features, "cosine")).mean(1)
    expected = np.argsort(-balearn.score(base, probs, features) * similarity**beta)[:12]
    chosen = balearn.select("density", 12, probs, features, score=base, beta=beta)
    assert chosen.tolist() == expected.tolist()


def test_density_puts_images_opposed_to_the_pool_last():
    probs = np.array([[[0.5, 0.5]], [[0.9, 0.1]], [[0.8, 0.2]]])
    features = [[-1, 0], [1, 0], [1, 0.1]]
    assert balearn.select("density", 3, probs, features, beta=2).tolist() == [2, 1, 0]


@pytest.mark.parametrize("base", ["entropy", "bald"])
def test_diverse_equals_plain_greedy(base, make_probs):
    probs, features = make_probs(60, 5, 4), normal(60, 6)
    scores = balearn.score(base, probs)
    expected = [scores.argmax()]
    while len(expected) < 10:
        expected.append((scores * cdist(features, features[expected]).min(1)).argmax())
    assert balearn.select("diverse", 10, probs, features, score=base).tolist() == expected


@pytest.mark.parametrize("pool, labelled", [(50, 1), (3000, 700)])
def test_coreset_agrees_with_scikit_activeml(pool, labelled):
    points = normal(pool + labelled, 16).astype(np.float32)
    labels = np.r_[np.full(pool, np.nan), np.zeros(labelled)]
    expected = CoreSet(random_state=0).query(points, labels, batch_size=15)
    chosen = balearn.select("coreset", 15, features=points[:pool], labelled_features=points[pool:])
    assert chosen.tolist() == expected.tolist()


@pytest.mark.parametrize("labelled", [None, [], np.zeros((0, 1))])
def test_coreset_without_labels_starts_farthest_from_the_mean(labelled):
    features = [[0.0], [1.0], [4.0], [10.0]]
    chosen = balearn.select("coreset", 4, features=features, labelled_features=labelled)
    assert chosen.tolist() == [3, 0, 2, 1]


def test_coreset_is_unmoved_by_a_large_offset():
    points = np.round(normal(300, 8) * 64).astype(np.float32)
    near, far = (
        balearn.select("coreset", 10, features=p[:250], labelled_features=p[250:]).tolist()
        for p in (points, points + 1e6)
    )
    assert near == far


@pytest.mark.parametrize("name", ["density", "diverse", "coreset", "badge"])
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_the_scale_of_features_does_not_matter(name, scale, make_probs):
    probs, points = make_probs(40, 3, 4), np.abs(normal(50, 8)).astype(np.float32)
    plain, scaled = (
        balearn.select(name, 8, probs, p[:40], p[40:]).tolist() for p in (points, points * scale)
    )
    assert plain == scaled


@pytest.mark.parametrize("name", ["diverse", "coreset", "badge"])
def test_copies_come_after_every_distinct_image(name, make_probs):
    probs, features = make_probs(6, 3, 4).repeat(5, axis=0), normal(6, 8).repeat(5, axis=0)
    chosen = balearn.select(name, 9, probs.astype(np.float32), features.astype(np.float32))
    assert sorted(chosen[:6] // 5) == list(range(6))


@pytest.mark.parametrize("origin", [False, True])
def test_badge_equals_kmeans_plus_plus_on_the_full_gradients(origin, make_probs):
    probs, features = make_probs(200, 3, 5), normal(200, 7)
    mean = probs.mean(1)
    errors = mean - np.eye(5)[mean.argmax(1)]
    gradients = (errors[:, :, None] * features[:, None, :]).reshape(200, -1)
    rng, expected = np.random.default_rng(3), [np.linalg.norm(gradients, axis=1).argmax()]
    while len(expected) < 20:
        centres = np.vstack([gradients[expected], np.zeros((int(origin), 35))])
        squared = cdist(gradients, centres, "sqeuclidean").min(1)
        expected.append(rng.choice(200, p=squared / squared.sum()))
    assert balearn.select("badge", 20, probs, features, seed=3, origin=origin).tolist() == expected


class Fixed(SkactivemlClassifier):
    def __init__(self, probs=None):
        super().__init__()
        self.probs = probs

    def fit(self, X, y, sample_weight=None):
        return self

    def predict_proba(self, X):
        return self.probs


def test_badge_agrees_with_scikit_activeml_in_distribution(make_probs):
    probs, features = make_probs(5, 1, 3, spread=0.5), normal(5, 4)
    chances = {}
    for seed in range(100):
        (first, second, _), steps = Badge(random_state=seed).query(
            features, np.full(5, np.nan), Fixed(probs[:, 0]), batch_size=3, return_utilities=True
        )
        for third in {0, 1, 2, 3, 4} - {first, second}:
            chances[first, second, third] = steps[1, second] * steps[2, third]
    assert sum(chances.values()) == pytest.approx(1)
    draws = [tuple(balearn.select("badge", 3, probs, features, seed=s)) for s in range(1000)]
    assert_drawn_from(draws, chances)


@pytest.mark.parametrize("base, beta", [("bald", 1), ("margin", 1), ("margin", 3), ("bald", 0)])
def test_power_draws_in_proportion_without_replacement(base, beta, make_probs):
    probs = make_probs(4, 3, 3)
    w = balearn.score(base, probs) ** beta
    chances = {(i, j): w[i] * w[j] / (w.sum() - w[i]) for i, j in permutations(range(4), 2)}
    name = f"power_{base}"
    draws = [tuple(balearn.select(name, 2, probs, seed=s, beta=beta)) for s in range(1000)]
    assert_drawn_from(draws, chances)


def test_a_high_power_is_the_plain_score(make_probs):
    probs = make_probs(50, 4, 3)
    cold = balearn.select("power_bald", 10, probs, beta=1e9)
    assert cold.tolist() == balearn.select("bald", 10, probs).tolist()


def test_random_is_uniform_over_ordered_batches():
    draws = [tuple(balearn.select("random", 2, features=np.eye(4), seed=s)) for s in range(1000)]
    assert_drawn_from(draws, dict.fromkeys(permutations(range(4), 2), 1.0))
