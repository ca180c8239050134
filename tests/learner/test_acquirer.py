import math

import networks
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import balearn
from balearn.learner.acquirer import Acquirer, label_or_drop
from balearn.models.prediction import HeadPredictor
from balearn.models.task import Labelled
from balearn.settings.functions import resolve_function

IMAGES, POOL = networks.images(6000), torch.arange(1, 6000, 2)
LABELLED = Labelled(torch.tensor([0, 2]), torch.tensor([0, 1]))


def acquire(name, base="mcdo", **options):
    predictor = HeadPredictor([networks.network(base)], 20, 0)
    acquirer = Acquirer(resolve_function(name), predictor, IMAGES, **options)
    return acquirer.from_pool(5, POOL, LABELLED, 0), predictor


@pytest.mark.parametrize("scoring", ["exact", "screen"])
@pytest.mark.parametrize("name", ["margin", "entropy", "bald"])
def test_the_batch_is_the_public_selects_by_original_index(name, scoring):
    chosen, predictor = acquire(name, scoring=scoring)
    assert (
        chosen.tolist()
        == POOL[balearn.select(name, 5, probs=predictor.probs(IMAGES, POOL))].tolist()
    )


@pytest.mark.filterwarnings("ignore")
def test_batchbald_gets_drawn_weights_from_bbb():
    chosen, predictor = acquire("batchbald", "bbb")
    probs = predictor.probs(IMAGES, POOL, "joint")
    assert chosen[:3].tolist() == POOL[balearn.select("batchbald", 3, probs=probs)].tolist()


@pytest.mark.parametrize(
    ("name", "base", "scoring", "passes"),
    [
        ("margin", "mcdo", "auto", [(3000, "mean_screen"), (250, "exact")]),
        ("bald", "mcdo", "auto", [(3000, "screen"), (250, "exact")]),
        ("margin", "mcdo", "exact", [(3000, "exact")]),
        ("margin", "bbb", "auto", [(3000, "exact")]),
        ("vote_entropy", "mcdo", "auto", [(3000, "exact")]),
        ("random", "mcdo", "auto", []),
    ],
)
def test_what_is_screened(monkeypatch, name, base, scoring, passes):
    seen, blocks = [], HeadPredictor.blocks

    def spy(self, images, indices, sampling, hidden):
        seen.append((len(indices), sampling))
        return blocks(self, images, indices, sampling, hidden)

    monkeypatch.setattr(HeadPredictor, "blocks", spy)
    acquire(name, base, scoring=scoring)
    assert seen == passes


@pytest.mark.parametrize("error", [0, 0.05, 0.3, 30])
def test_the_worse_a_screen_is_the_more_is_scored_exactly(monkeypatch, error):
    true, noise = torch.rand(2, 6000, generator=torch.Generator().manual_seed(0))
    true, rescored = (true * 500).round() / 500, []  # with ties

    def scores(self, indices, sampling="exact"):
        rescored.extend(indices.tolist() * (sampling == "exact"))
        return (true + error * noise * (sampling != "exact"))[indices]

    monkeypatch.setattr(Acquirer, "scores", scores)
    chosen, _ = acquire("margin")
    assert torch.equal(chosen, POOL[true[POOL].argsort(descending=True, stable=True)[:5]])
    least, most = {0: (250, 250), 0.05: (250, 500), 0.3: (500, 2900), 30: (3000, 3000)}[error]
    assert least <= len(set(rescored)) == len(rescored) <= most


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), max_size=60), st.sampled_from([0.1, 0.25, 0.5]))
def test_a_stream_decides_from_the_past_alone(scores, share):
    expected = [
        i
        for i, score in enumerate(scores)
        if sum(earlier > score for earlier in scores[:i]) < math.floor(share * (i + 1) + 1e-9)
    ]
    assert label_or_drop(scores, 4, share) == expected[:4]
