"""What the JSON files in a pretrained model's folder say. Reading them loads no model."""

import json
import math
from pathlib import Path
from typing import Any

from balearn.base.errors import InputError

SIDE = 224
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
MASKING = "vit_mae"  # it hides and shuffles patches at random, even when it is not training

_OWN_FILE = "preprocessor_config.json"
_INDEX = "model.safetensors.index.json"
DESCRIPTIONS = ("config.json", "processor_config.json", _OWN_FILE, _INDEX)
_TIMM_USUAL = {
    "input_size": [3, SIDE, SIDE],
    "mean": IMAGENET["image_mean"],
    "std": IMAGENET["image_std"],
}
_EXTRA_STEPS = ("do_flip_channel_order", "do_flip_channels", "include_top", "rescale_offset")
_EXTRA_STEPS_BY_DEFAULT = ("efficientnet", "mobilevit", "mobilevitv2")
_CHANNELS_LAST = ("swin", "mambaout", "sequencer", "sam2", "hieradet")


def read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} should be a JSON object: {error}") from error


def weight_files(folder: Path) -> list[str]:
    shards = read(folder / _INDEX).get("weight_map", {})
    return sorted(set(shards.values())) or ["model.safetensors"]


def processor_config(folder: Path) -> dict[str, Any]:
    """transformers 5 saves it inside the file of the whole processor, where there is one."""
    return read(folder / "processor_config.json").get("image_processor") or read(folder / _OWN_FILE)


def timm_config(folder: Path) -> dict[str, Any]:
    return read(folder / "config.json").get("pretrained_cfg") or {}


def revision_of(folder: Path) -> int:
    """How many times balearn has changed the features that it gets from such a model.

    1: a processor's unusual steps are followed, and a masked autoencoder sees every patch.
    2: timm's configuration is followed, and so is a processor that transformers 5 saved.
    """
    config, stated = read(folder / "config.json"), read(folder / _OWN_FILE)
    if timm := timm_config(folder):
        unusual = any(timm.get(key, value) != value for key, value in _TIMM_USUAL.items())
        channels_last = config.get("architecture", "").startswith(_CHANNELS_LAST)
        return 2 if unusual or channels_last or stated else 0
    if processor_config(folder) != stated or (stated and _rests_on_defaults(config, stated)):
        return 2
    return int(config.get("model_type") == MASKING or not _is_plain(stated))


def _rests_on_defaults(config: dict[str, Any], stated: dict[str, Any]) -> bool:
    """Whether the file seems whole, but its processor adds a size or a step to it."""
    sized = stated.get("size") or stated.get("crop_size") or config.get("image_size")
    adds_steps = config.get("model_type") in _EXTRA_STEPS_BY_DEFAULT
    silent = _is_plain(stated) and stated.keys().isdisjoint(_EXTRA_STEPS)
    return not sized or (adds_steps and silent)


def _is_plain(stated: dict[str, Any]) -> bool:
    """Whether (pixels / 255 − mean) / std is all that the file asks for."""
    return not stated or (
        all(stated.get(key) for key in IMAGENET)
        and all(stated.get(key, True) for key in ("do_normalize", "do_rescale"))
        and math.isclose(stated.get("rescale_factor") or 1 / 255, 1 / 255, rel_tol=1e-3)
        and not any(stated.get(key) for key in _EXTRA_STEPS)
    )
