import numpy as np
import own_methods
import pytest
import torch
from safetensors import safe_open

import balearn
from balearn import InputError, Learner
from balearn.learner import saving

OWN = {"network": own_methods.Net, "recipe": own_methods.train, "functions": own_methods.spread}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.model"


@pytest.mark.parametrize(
    ("methods", "code"),
    [
        ({"models": "vgdo"}, {}),
        ({"models": {"name": "ensemble", "members": 2}}, {}),
        ({"models": {"name": own_methods.Ridge, "noise": 5}}, {"models": own_methods.Ridge}),
        (OWN, OWN | {"recipe": "own_methods:train"}),
    ],
)
def test_a_loaded_learner_predicts_and_goes_on_as_the_live_one(digits, quick, path, methods, code):
    x, y = digits
    live = Learner(x, **methods, **quick).teach(range(8), y[:8] > 1).skip(range(8, 100))
    live.save(path)
    loaded = balearn.load(path, x, **code)
    assert (balearn.load(path, **code).predict_proba(x) == live.predict_proba()).all()
    assert loaded.predict().dtype == bool and loaded.choices == live.choices
    for learner in (live, loaded):
        learner.teach(positions := learner.query(4), y[positions] > 1)
    assert loaded.labels == live.labels
    assert (loaded.predict_proba() == live.predict_proba()).all()


def test_the_file_is_safetensors_with_a_format_version(digits, path, monkeypatch):
    Learner(digits[0]).teach([0], ["a"]).save(path)
    with safe_open(path, "numpy") as file:
        assert '"model_format": 2' in file.metadata()["balearn"]
    assert balearn.load(path).labels == {0: "a"}
    monkeypatch.setattr(saving, "MODEL_FORMAT", 0)
    with pytest.raises(InputError, match=r"format 2.*upgrade balearn"):
        balearn.load(path)


def test_what_is_missing_is_named_and_never_imported(digits, path):
    x, y = digits
    Learner(x, **OWN).teach(range(8), y[:8]).save(path)
    with pytest.raises(InputError, match=r"give balearn.load network= \(it was own_methods:Net\)$"):
        balearn.load(path)
    with pytest.raises(InputError, match=r"recipe= .* and functions="):
        balearn.load(path, x, network=own_methods.Net)
    with pytest.raises(InputError, match="weights do not fit"):
        balearn.load(path, network=lambda classes: own_methods.nn.Sequential(own_methods.Net(4)))
    with pytest.raises(InputError, match="x is not what"):
        balearn.load(path, x[::-1], **OWN)
    with pytest.raises(InputError, match="did you mean 'network'"):
        balearn.load(path, net=own_methods.Net)

    loaded = balearn.load(path, network=own_methods.Net)
    for call in (loaded.query, loaded.predict, lambda: loaded.teach([0], [0])):
        with pytest.raises(InputError, match=r"balearn\.load\(path, x\)"):
            call()
    loaded.save(path)
    assert balearn.load(path, x, **OWN).n_labels == 8


def test_damage_is_noticed_and_other_files_are_not_overwritten(digits, path):
    learner = Learner(digits[0], models=own_methods.Ridge).teach([0, 1], [0, 1])
    learner.save(path)
    good = path.read_bytes()
    for content in (good[:-9], good[:-1] + bytes([good[-1] ^ 1]), b"path,label\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="is damaged, or is no model"):
            balearn.load(path, models=own_methods.Ridge)
    with pytest.raises(InputError, match="not overwritten"):
        learner.save(path)
    assert path.read_text() == "path,label\n"


def test_a_posterior_keeps_arrays_and_names_what_cannot_be_stored(digits, path):
    class Holding(own_methods.Ridge):
        def fit(self, task):
            super().fit(task)
            self.extra = np.arange(3) if task.classes == 2 else object()

    learner = Learner(digits[0], models=Holding).teach([0, 1], [0, 1])
    learner.save(path)
    with pytest.raises(InputError, match=r"Holding\.extra cannot be stored"):
        learner.teach([2], [2]).save(path)
    extra = balearn.load(path, models=Holding).posterior.extra
    assert isinstance(extra, np.ndarray) and extra.tolist() == [0, 1, 2]


@pytest.mark.parametrize("value", [{0: 1.0}, [{"a": {1: 2}}]])
def test_a_state_that_json_would_change_is_refused(digits, path, value):
    learner = Learner(digits[0], models=own_methods.Ridge).teach([0, 1], [0, 1])
    learner.posterior.weights = value
    with pytest.raises(InputError, match=r"Ridge\.weights cannot be stored \(the key"):
        learner.save(path)


def test_options_come_back_as_they_were_given(digits, path):
    def linked(probs, link, weights=None):
        assert weights in (None, {0: 1.0, 0.5: 2.0})
        return link(probs).std(dim=1).sum(dim=1)

    def taught(**options):
        function = {"name": linked, "link": torch.log, **options}
        learner = Learner(x, models=own_methods.Ridge, functions=function)
        return learner.teach(range(8), y[:8]), function

    x, y = digits
    live, function = taught()
    live.save(path)
    loaded = balearn.load(path, x, models=own_methods.Ridge, functions=function)
    assert (loaded.query(3) == live.query(3)).all()
    with pytest.raises(InputError, match=r"functions=\{'link': \.\.\.\} \(it was torch:log\)"):
        balearn.load(path, x, models=own_methods.Ridge, functions=linked)
    assert (taught(weights={0: 1.0, 0.5: 2.0})[0].query(3) == live.query(3)).all()
    for lossy in (float("inf"), {0: 1.0}):
        with pytest.raises(InputError, match="no JSON value: weights is"):
            taught(weights=lossy)[0].save(path)


@pytest.mark.parametrize(
    "other", [{"models": "bbb"}, {"functions": own_methods.spread}, {"network": own_methods.Net}]
)
def test_loading_refuses_another_method(digits, path, other):
    Learner(digits[0]).save(path)
    assert repr(balearn.load(path, models="mcdo")).startswith("<Learner: mcdo")
    with pytest.raises(InputError, match="which loading cannot change"):
        balearn.load(path, digits[0], **other)
