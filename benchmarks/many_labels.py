"""`gp` from 1,000 to 50,000 labels, beside logistic regression and nearest neighbours.

    python benchmarks/many_labels.py embeddings.npz [--classes tail|merged|dealt]
    python benchmarks/many_labels.py --clusters 2000 768 2.2

The file holds x_train, y_train, x_test and y_test. The labels are the first of one random order,
and the rest of the training images are the pool. The rivals' settings are chosen on a fifth of
those labels, and they are then fitted to all of them.
"""

import argparse
import time
import warnings
from itertools import product

import numpy as np
import torch
from scipy.sparse import identity
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import normalize

import balearn
from balearn.training.metrics import calibration

SIZES = 1000, 2000, 4000, 5000, 10_000, 20_000, 50_000
BATCH, THREADS, LEAST_POOL = 10, 2, 4000
MOST_VALIDATION = 4000
INVERSE_PENALTIES = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 10  # for features of typical variance 1
NEIGHBOURS = 1, 3, 5, 10, 20, 50, 100
GROUPS = 50, 20, 10, 6, 4, 3, 2, 2, 1, 1, 1  # percent of the fine classes
RAREST, DEALT_INTO = 0.05, 5
TRAIN, TEST, CLASSES = 50_000, 10_000, 10  # of a mixture


def mixture(clusters, width, deviation, random):
    """Gaussian clusters around standard normal centres, each of a random class."""
    centres = random.standard_normal((int(clusters), int(width)), np.float32)
    classes = random.integers(CLASSES, size=len(centres))
    drawn = random.integers(len(centres), size=TRAIN + TEST)
    x = centres[drawn] + deviation * random.standard_normal((len(drawn), int(width)), np.float32)
    return (x[:TRAIN], classes[drawn[:TRAIN]]), (x[TRAIN:], classes[drawn[TRAIN:]])


def regrouped(train, test, how, random):
    """Both sets in a random order, with their classes changed alike."""
    names = np.unique(np.concatenate([train[1], test[1]]))
    ranks = random.permutation(len(names))
    for x, y in (train, test):
        rank, kept = ranks[np.searchsorted(names, y)], random.permutation(len(y))
        if how == "tail":
            kept = kept[random.random(len(y)) < RAREST ** (rank[kept] / (len(names) - 1))]
        elif how == "merged":
            rank = np.searchsorted(np.cumsum(GROUPS) * len(names) / 100, rank, side="right")
        elif how == "dealt":
            rank %= DEALT_INTO
        yield x[kept].astype(np.float32), rank[kept]


def gp(train, test, size):
    """The timed round is a first one, so it takes in all the labels and fits the embedding too."""
    x, y = train
    learner = balearn.Learner(with_a_pool(x, size), threads=THREADS)
    wall, cpu = time.perf_counter(), time.process_time()
    learner.teach(np.arange(size), y[:size]).query(BATCH)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    probs = learner.predict_proba(test[0])
    is_right = learner.classes_[probs.argmax(axis=1)] == test[1]
    error = calibration(torch.tensor(probs.max(axis=1)), torch.tensor(is_right))["ece"]
    return [percent(is_right.mean()), percent(error), f"{wall:.1f}", f"{cpu:.1f}"]


def logistic(train, test, size):
    (x, y), (x_test, y_test) = standardised(train, test, size)
    fitted, held = validation_split(size)
    model, best = LogisticRegression(max_iter=300, warm_start=True), (-1, None)
    for inverse in INVERSE_PENALTIES:  # each fit starts from the last
        score = model.set_params(C=inverse).fit(x[fitted], y[fitted]).score(x[held], y[held])
        if score < best[0] - 0.01:
            break
        if score > best[0]:
            best = score, inverse
    return [percent(LogisticRegression(C=best[1], max_iter=300).fit(x, y).score(x_test, y_test))]


def neighbours(train, test, size):
    """The number of neighbours, their weights, and distances or angles are all chosen."""
    (x, y), (x_test, y_test) = standardised(train, test, size)
    fitted, held = validation_split(size)
    best = -1, None
    for view in (np.asarray, normalize):
        index = NearestNeighbors(n_neighbors=max(NEIGHBOURS) + 1).fit(view(x[fitted]))
        graph = index.kneighbors_graph(view(x[held]), mode="distance")
        among_fitted = identity(len(y[fitted]), format="csr")  # only its shape is read
        for count, weights in product(NEIGHBOURS, ("uniform", "distance")):
            model = KNeighborsClassifier(count, weights=weights, metric="precomputed")
            score = model.fit(among_fitted, y[fitted]).score(graph, y[held])
            if score > best[0]:
                best = score, (view, KNeighborsClassifier(count, weights=weights))
    view, model = best[1]
    return [percent(model.fit(view(x), y).score(view(x_test), y_test))]


def standardised(train, test, size):
    x = train[0][:size]
    centre = x.mean(axis=0)
    spread = (x - centre).std()
    return ((x - centre) / spread, train[1][:size]), ((test[0] - centre) / spread, test[1])


def validation_split(size):
    held = min(size // 5, MOST_VALIDATION)
    return slice(held, None), slice(held)


def with_a_pool(x, size):
    """Once few images lack a label, copies of labelled ones give the query its full work."""
    return np.concatenate([x, x[: max(size + LEAST_POOL - len(x), 0)]])


def percent(share):
    return f"{100 * share:.1f}"


METHODS = {
    "gp": (gp, ["`gp`, %", "Its ECE, points", "Round, s", "Round, CPU s"]),
    "logistic": (logistic, ["Logistic regression, %"]),
    "neighbours": (neighbours, ["Nearest neighbours, %"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("embeddings", nargs="?")
    source.add_argument("--clusters", nargs=3, type=float, metavar=("COUNT", "WIDTH", "DEVIATION"))
    parser.add_argument("--classes", choices=["tail", "merged", "dealt"])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    random = np.random.default_rng(given.seed)
    if given.clusters:
        sets = mixture(*given.clusters, random)
    else:
        arrays = np.load(given.embeddings)
        sets = [(arrays[f"x_{part}"], arrays[f"y_{part}"]) for part in ("train", "test")]
    train, test = regrouped(*sets, given.classes, random)
    methods = [METHODS[name] for name in given.methods]
    header = ["Labels", *(name for _, names in methods for name in names)]
    print_row(header)
    print_row(["---"] * len(header))
    for size in sorted({min(size, len(train[1])) for size in given.sizes}):
        print_row([f"{size:,}", *(cell for run, _ in methods for cell in run(train, test, size))])


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
