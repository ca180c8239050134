"""An ONNX file gives the probabilities that its learner does, from the image as it was saved."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from digit_folders import HASTY, NearestMean
from networks import save_vit
from PIL import Image

import balearn
from balearn.cli.main import main


def pictures(count, side, grey=False):
    """Smooth, and of several sizes."""
    random = np.random.default_rng(0)
    small = random.integers(0, 256, (count, 5, 5, 1 if grey else 3), np.uint8).repeat(
        1 + 2 * grey, 3
    )
    sizes = random.integers(side, side + 12, (count, 2)).tolist()
    return [np.array(Image.fromarray(x).resize(size)) for x, size in zip(small, sizes, strict=True)]


def assert_agrees(learner, path, inputs, tolerance):
    onnx.checker.check_model(path)
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    found = np.concatenate([session.run(["probabilities"], {name: x[None]})[0] for x in inputs])
    expected = learner.predict_proba(inputs)
    assert np.ptp(expected[:, 0]) > 10 * tolerance  # or any constant would agree
    np.testing.assert_allclose(found, expected, atol=tolerance)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert classes == learner.classes_.tolist()


@pytest.mark.parametrize("grey", [True, False])
def test_a_network_from_scratch(tmp_path, grey):
    images = pictures(16, 12, grey)
    learner = balearn.Learner(images, trunk="small", frugal={"effort": 2, "pool_sample": 16})
    learner.teach(range(6), ["é", "b", "<c>"] * 2).save(tmp_path / "a.model")
    assert main(["export", str(tmp_path / "a.model"), "--onnx", str(tmp_path / "a.onnx")]) == 0
    assert_agrees(learner, tmp_path / "a.onnx", images + pictures(3, 70, grey), 0.005)


@pytest.mark.parametrize("side", [12, 60])
def test_a_pretrained_trunk_with_its_own_preprocessing(tmp_path, side):
    images = pictures(16, side)
    learner = balearn.Learner(images, trunk=str(save_vit(tmp_path / "vit", 0)))
    balearn.export(learner.teach(range(6), [1, 2, 3] * 2), tmp_path / "a.onnx")
    assert_agrees(learner, tmp_path / "a.onnx", images, 0.02)


@pytest.mark.parametrize(
    "model", ["mcdo", "bbb", "vgdo", "classical", "gp", {"name": "ensemble", "members": 2}]
)
def test_each_head_keeps_its_samples(tmp_path, model):
    x = np.random.default_rng(0).normal(5, 3, (20, 6)).astype(np.float32)
    learner = balearn.Learner(x, models=model, functions="margin", **{} if model == "gp" else HASTY)
    balearn.export(learner.teach(range(6), [0, 1] * 3), tmp_path / "a.onnx")
    assert_agrees(learner, tmp_path / "a.onnx", x, 1e-5)


def test_it_overwrites_only_its_own_files_and_names_what_it_cannot_export(tmp_path):
    x = np.eye(4, dtype=np.float32)
    learner = balearn.Learner(x).teach([0, 1], [0, 1])
    for _ in range(2):
        balearn.export(learner, tmp_path / "a.onnx")
    (tmp_path / "mine.onnx").write_text("weeks of work")
    for name, why in {"mine.onnx": "not overwritten", "a.model": r"\.onnx file"}.items():
        with pytest.raises(balearn.InputError, match=why):
            balearn.export(learner, tmp_path / name)
    own = balearn.Learner(x, models=NearestMean, functions="margin").teach([0, 1], [0, 1])
    with pytest.raises(balearn.InputError, match="needs as_module"):
        balearn.export(own, tmp_path / "b.onnx")


def test_the_file_names_no_path_of_this_machine(tmp_path):
    learner = balearn.Learner(np.eye(4, dtype=np.float32)).teach([0, 1], [0, 1])
    balearn.export(learner, tmp_path / "a.onnx")
    assert b".py" not in (tmp_path / "a.onnx").read_bytes()
