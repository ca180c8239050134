import warnings

import numpy as np
import pytest
import torch
from scipy import stats

import balearn
from balearn.acquisition.batchbald import Outcomes, TooFewSamplesWarning
from balearn.acquisition.scores import entropy_of


def information(batch):
    """Between the labels of `batch` [images, samples, classes] and the sample, by enumeration."""
    joint = np.ones((batch.shape[1], 1))
    for image in batch:
        joint = (joint[:, :, None] * image[:, None, :]).reshape(len(joint), -1)
    return stats.entropy(joint.mean(0)) - stats.entropy(joint, axis=1).mean()


def brute_force(probs, k):
    chosen = []
    for _ in range(k):
        rest = [i for i in range(len(probs)) if i not in chosen]
        chosen.append(max(rest, key=lambda i: information(probs[[*chosen, i]])))
    return chosen


def gains_after(batch, probs, limit, seed=0):
    probs, rng = torch.from_numpy(probs), np.random.default_rng(seed)
    outcomes = Outcomes.of_empty_batch(probs.shape[1])
    for image in batch:
        outcomes = outcomes.extended(probs[image], limit, rng)
        assert len(outcomes.weights) <= limit
    return outcomes.gains(probs, entropy_of(probs), torch.arange(len(probs))).numpy()


def true_gains(batch, probs):
    joined = [information(probs[[*batch, i]]) for i in range(len(probs))]
    return np.array(joined) - information(probs[batch])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape, k", [((15, 8, 3), 5), ((30, 20, 2), 8), ((300, 12, 4), 3)])
@pytest.mark.parametrize("seed", [0, 1])
def test_equals_brute_force(shape, k, seed, dtype, make_probs):
    probs = make_probs(*shape, seed=seed)
    assert balearn.select("batchbald", k, probs.astype(dtype)).tolist() == brute_force(probs, k)


def test_enumerated_gains_are_exact_with_zero_probabilities(make_probs):
    probs = make_probs(10, 6, 4)
    probs[probs < 0.1] = 0
    probs /= probs.sum(2, keepdims=True)
    expected = true_gains([0, 1, 2], probs)
    np.testing.assert_allclose(gains_after([0, 1, 2], probs, limit=64), expected, atol=1e-12)


def test_sampled_gains_do_not_drift_from_the_true_ones(make_probs):
    probs, batch = make_probs(12, 16, 3), list(range(7))
    estimates = np.array([gains_after(batch, probs, limit=30, seed=s) for s in range(300)])
    error = stats.sem(estimates)
    assert (error > 0).all()
    assert (abs(estimates.mean(0) - true_gains(batch, probs)) < 4 * error).all()


def test_a_sampled_and_screened_batch_is_as_informative_as_the_exact_one(make_probs):
    probs = make_probs(1500, 30, 3, spread=1.0)
    exact = balearn.select("batchbald", 8, probs, combinations=3**7)
    sampled = balearn.select("batchbald", 8, probs, combinations=100)
    assert information(probs[sampled]) > 0.99 * information(probs[exact])
    assert information(probs[sampled]) > information(probs[balearn.select("bald", 8, probs)])


def test_skips_the_copy_that_bald_takes():
    halves, weakly_odd = np.eye(2)[[0, 0, 1, 1]], np.array([[0.8, 0.2], [0.2, 0.8]])[[0, 1, 0, 1]]
    probs = np.array([halves, halves, weakly_odd])
    assert balearn.select("bald", 2, probs).tolist() == [0, 1]
    assert balearn.select("batchbald", 2, probs).tolist() == [0, 2]


def test_warns_once_the_samples_are_told_apart_and_goes_on_by_bald(make_probs):
    probs = make_probs(20, 2, 3, spread=1.0)
    probs[7] = np.eye(3)[:2]
    with pytest.warns(TooFewSamplesWarning, match=r"samples \(2\).*after the first 1 ") as caught:
        chosen = balearn.select("batchbald", 6, probs)
    assert len(caught) == 1
    assert chosen.tolist() == balearn.select("bald", 6, probs).tolist()


def test_is_silent_when_samples_suffice(make_probs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        balearn.select("batchbald", 5, make_probs(50, 40, 10, spread=1.0))
    assert not caught


@pytest.mark.filterwarnings("ignore::balearn.acquisition.batchbald.TooFewSamplesWarning")
def test_a_long_batch_does_not_underflow(make_probs):
    probs = make_probs(150, 10, 10, spread=0.1).astype(np.float32)
    assert len(set(balearn.select("batchbald", 120, probs, combinations=100))) == 120
    rest = np.setdiff1d(range(150), range(120))
    assert (gains_after(range(120), probs, limit=100)[rest] > 1e-4).all()
