import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from balearn.base.errors import InputError
from balearn.models.trunks import pretrained
from balearn.models.trunks.pretrained import Encoder, fetch, revision

transformers = pytest.importorskip("transformers")
CPU = torch.device("cpu")
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


@pytest.fixture(scope="module")
def trunks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trunks")
    vit = transformers.ViTConfig(image_size=16, patch_size=8, **TINY)
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.ViTForImageClassification(vit).save_pretrained(folder / "vit")
        transformers.ResNetForImageClassification(resnet).save_pretrained(folder / "resnet")
        text = transformers.BertConfig(vocab_size=9, **TINY)
        transformers.BertModel(text).save_pretrained(folder / "text")
    expected = {"size": {"shortest_edge": 16}, "image_mean": [0.1, 0.2, 0.3], "image_std": [2] * 3}
    for name in ("vit", "resnet"):
        (folder / name / "preprocessor_config.json").write_text(json.dumps(expected))
    return folder


def pixels(*shape):
    return torch.from_numpy(np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8))


@pytest.mark.parametrize("name", ["vit", "resnet"])
def test_features_are_the_models_own(trunks, name, monkeypatch):
    monkeypatch.setattr(pretrained, "has_native_bfloat16", lambda _: False)
    images = pixels(11, 16, 16, 3)
    inputs = ((images / 255 - torch.tensor([0.1, 0.2, 0.3])) / 2).permute(0, 3, 1, 2)
    output = transformers.AutoModel.from_pretrained(trunks / name)(inputs)
    tokens = output.last_hidden_state
    if name == "vit":
        expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
    else:
        expected = output.pooler_output.flatten(1)
    expected = expected / expected.square().mean(dim=1, keepdim=True).sqrt()
    torch.testing.assert_close(Encoder(str(trunks / name), CPU)(images), expected)


@pytest.mark.parametrize("name", ["vit", "resnet"])
@pytest.mark.parametrize("size", [(5, 9), (40, 30)])
def test_grey_images_of_any_size_equal_their_colour_copies(trunks, name, size):
    encode, grey = Encoder(str(trunks / name), CPU), pixels(3, *size, 1)
    torch.testing.assert_close(encode(grey), encode(grey.repeat(1, 1, 1, 3)), atol=0.05, rtol=0)


@pytest.mark.parametrize(
    "stated",
    [
        {"image_processor_type": "ViTImageProcessor"},
        {"do_normalize": False, "image_mean": [0.5] * 3, "image_std": [0.5] * 3},
        {"image_processor_type": "MobileViTImageProcessor", "do_center_crop": False},
        {"image_processor_type": "EfficientNetImageProcessor", "include_top": True}
        | {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6]},
    ],
    ids=["defaults", "unnormalised", "blue first", "normalised twice"],
)
def test_pixels_are_those_of_the_models_own_processor(trunks, tmp_path, monkeypatch, stated):
    monkeypatch.setattr(pretrained, "has_native_bfloat16", lambda _: False)
    folder, images = shutil.copytree(trunks / "vit", tmp_path / "vit"), pixels(2, 16, 16, 3)
    size = {"size": {"height": 16, "width": 16}}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated | size))
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    expected = processor(list(images.numpy()), return_tensors="pt").pixel_values
    torch.testing.assert_close(Encoder(str(folder), CPU)._pixels(images), expected)
    assert (revision(str(trunks / "vit")), revision(str(folder))) == (0, 1)


def test_a_masked_autoencoder_sees_every_patch_and_repeats(tmp_path):
    config = transformers.ViTMAEConfig(image_size=16, patch_size=8, **TINY)
    transformers.ViTMAEModel(config).save_pretrained(tmp_path)
    encode, images = Encoder(str(tmp_path), CPU), pixels(1, 16, 16, 3).repeat(5, 1, 1, 1)
    for image, (top, left) in zip(images[1:], [(0, 0), (0, 8), (8, 0), (8, 8)], strict=True):
        image[top : top + 8, left : left + 8] = 0
    found = encode(images)
    assert torch.equal(found, encode(images))
    assert ((found[1:] - found[0]).abs().amax(dim=1) > 0.01).all()


def test_missing_transformers_names_the_extra(trunks, monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="the `pretrained` extra"):
        fetch(str(trunks / "vit"))


def test_unusable_models_are_refused(trunks, tmp_path):
    with pytest.raises(InputError, match="not a model of images"):
        Encoder(str(trunks / "text"), CPU)
    folder = shutil.copytree(trunks / "vit", tmp_path / "vit")
    weights = folder / "model.safetensors"
    some = {k: v.clone() for k, v in load_file(weights).items() if "cls_token" not in k}
    save_file(some, weights, {"format": "pt"})
    with pytest.raises(InputError, match=r"lacks weights.*cls_token"):
        Encoder(str(folder), CPU)
    weights.write_bytes(b"cut short")
    with pytest.raises(InputError, match="could not be loaded"):
        Encoder(str(folder), CPU)
    weights.rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickled"):
        Encoder(str(folder), CPU)
