"""Models that released versions saved. Never write one again: add one for a new format.

Each was taught the first nine labels, and told to skip the last image. Their trunk is the ViT of
the released study, in float32.
"""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import balearn
from balearn.models.trunks import pretrained

MODELS = Path(__file__).with_name("models-1")
VIT = Path(__file__).with_name("format-1") / "pretrained/vit"
RECORDED = dict(np.load(MODELS / "recorded.npz"))
X = {
    "gp-features": RECORDED["features"],
    "gp-folder": RECORDED["images"],
    "gp-hub": RECORDED["images"],
    "network": RECORDED["images"][:, :4, :4],
}


@pytest.fixture(autouse=True)
def snapshot(tmp_path, monkeypatch):
    """The hub's cache holds the ViT as some/model, on a machine with no bfloat16."""
    monkeypatch.setattr(pretrained, "has_native_bfloat16", lambda device: False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (model := tmp_path / "hub/models--some--model/refs").mkdir(parents=True)
    (model / "main").write_text("1" * 40)
    return shutil.copytree(VIT, model.with_name("snapshots") / ("1" * 40))


def load(name, x=None, **given):
    moved = {"trunk": VIT} if name == "gp-folder" else {}
    return balearn.load(MODELS / f"{name}.model", x, device="cpu", **moved | given)


def test_every_released_model_is_tested():
    assert {path.stem for path in MODELS.glob("*.model")} == set(X)


@pytest.mark.parametrize("name", X)
def test_it_predicts_what_it_did(name):
    model = load(name)
    assert model.classes_.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(model.predict_proba(X[name]), RECORDED[name], atol=1e-3)


@pytest.mark.parametrize("name", X)
def test_it_goes_on_learning_and_is_saved_again(name, tmp_path):
    learner, labels = load(name, X[name]), RECORDED["labels"]
    assert learner.labels == dict(enumerate(labels[:9]))
    assert learner.unlabelled.tolist() == list(range(9, 23))
    learner.teach(positions := learner.query(4), labels[positions]).save(tmp_path / "again")
    again = balearn.load(tmp_path / "again", X[name], device="cpu")
    assert again.n_labels == 13
    np.testing.assert_array_equal(again.predict_proba(), learner.predict_proba())


def test_it_says_that_it_holds_no_sample_of_its_images():
    folder = MODELS.with_name("format-1") / "frugal/shapes"
    found = balearn.predict(folder, model=load("network"))
    assert (
        found.drift is None and found.table.novelty.isna().all() and found.table.review.isna().all()
    )
    assert "holds no sample" in " ".join(found.notes)
    with pytest.raises(balearn.InputError, match="Save it again"):
        balearn.suggest(folder, model=load("network"))


def test_it_takes_the_same_trunk_from_elsewhere(snapshot):
    for name, trunk in {"gp-folder": "some/model", "gp-hub": VIT}.items():
        found = load(name, trunk=trunk).predict_proba(X[name])
        np.testing.assert_allclose(found, RECORDED[name], atol=1e-3)


def test_with_no_snapshot_to_compare_a_download_is_known_by_its_receipts(snapshot, tmp_path):
    copy = snapshot.rename(tmp_path / "copy")
    with pytest.raises(balearn.InputError, match=r"cannot be shown.*--revision 1111"):
        load("gp-hub", trunk=copy)
    (receipts := copy / ".cache/huggingface/download").mkdir(parents=True)
    for file in VIT.iterdir():
        data = file.read_bytes()
        in_git = hashlib.sha1(b"blob %d\0%s" % (len(data), data))
        tag = in_git if file.suffix == ".json" else hashlib.sha256(data)
        (receipts / f"{file.name}.metadata").write_text(f"{'1' * 40}\n{tag.hexdigest()}\n0.0\n")
    load("gp-hub", trunk=copy)
    (copy / "preprocessor_config.json").write_text("{}")
    with pytest.raises(balearn.InputError, match="cannot be shown"):
        load("gp-hub", trunk=copy)
