"""The size and the colour scaling that a pretrained model wants of its images.

Its processor only describes them. Calling it on each image would crop the image, and on the CPU.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn import functional

from balearn.base.errors import InputError, first_line
from balearn.models.trunks.description import IMAGENET, SIDE, processor_config, timm_config

# How transformers says that it has no processor of its own for a model.
_UNKNOWN = ("Unrecognized image processor", "trust_remote_code")


@dataclass(frozen=True)
class Preprocessing:
    size: tuple[int, int]
    channels: int
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    white: float = 1.0  # before the mean is taken off
    blue_first: bool = False

    def __call__(self, images: Tensor) -> Tensor:
        """uint8 [n, height, width, channels] -> float32 [n, channels, *size], stretched."""
        pixels = images.movedim(-1, 1).float() / 255
        if pixels.shape[2:] != self.size:
            shrinks = pixels.shape[2] > self.size[0] or pixels.shape[3] > self.size[1]
            pixels = functional.interpolate(pixels, self.size, mode="bicubic", antialias=shrinks)
        if pixels.shape[1] != self.channels:
            pixels = pixels.mean(dim=1, keepdim=True).expand(-1, self.channels, -1, -1)
        mean, std = (
            pixels.new_tensor(values[: self.channels]).view(-1, 1, 1)
            for values in (self.mean, self.std)
        )
        pixels = pixels.clamp(0, 1).mul_(self.white).sub_(mean).div_(std)
        return pixels.flip(1) if self.blue_first else pixels


def preprocessing_of(folder: Path, config: Any) -> Preprocessing:
    """`config` is the loaded model's configuration."""
    if timm := timm_config(folder):
        from timm.data import resolve_data_config

        wanted = resolve_data_config(pretrained_cfg=timm)
        channels, height, width = wanted["input_size"]
        return Preprocessing((height, width), channels, tuple(wanted["mean"]), tuple(wanted["std"]))
    stated = processor_config(folder)
    settings = _with_defaults(folder, stated) if stated else {}
    # A processor's default size knows nothing of this model, so it comes last.
    size = _size(stated) or getattr(config, "image_size", None) or _size(settings) or SIDE
    return Preprocessing(
        size=(size, size) if isinstance(size, int) else (size[0], size[1]),
        channels=getattr(config, "num_channels", 3),
        **_colour_scaling(settings),
    )


def _with_defaults(folder: Path, stated: dict[str, Any]) -> dict[str, Any]:
    try:
        from transformers import AutoImageProcessor

        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except (ImportError, OSError, ValueError) as error:
        # Some failed imports come as a ValueError too, so only its words tell them apart.
        if not isinstance(error, ValueError) or not any(words in str(error) for words in _UNKNOWN):
            raise InputError(
                f"cannot read how the trunk in {folder} wants its images: {first_line(error)}"
            ) from error
        return stated
    return {"do_normalize": False} | processor.to_dict()  # which leaves out steps that it lacks


def _size(settings: Mapping[str, Any]) -> Any:
    crop = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    size = crop or settings.get("size")
    if isinstance(size, dict):
        return [size.get(key) or size.get("shortest_edge") or SIDE for key in ("height", "width")]
    return size


def _colour_scaling(settings: Mapping[str, Any]) -> dict[str, Any]:
    factor = (settings.get("rescale_factor") or 1 / 255) if settings.get("do_rescale", True) else 1
    mean, std = (_by_channel(settings.get(key) or usual) for key, usual in IMAGENET.items())
    again = std if settings.get("include_top") else (1.0,) * len(std)  # EfficientNet divides twice
    if not settings.get("do_normalize", True):
        mean, std = (0.0,) * len(mean), (1.0,) * len(std)
    return {
        "white": 1.0 if math.isclose(255 * factor, 1, rel_tol=1e-3) else 255.0 * factor,
        "mean": tuple(value + bool(settings.get("rescale_offset")) for value in mean),
        "std": tuple(first * second for first, second in zip(std, again, strict=True)),
        "blue_first": bool(settings.get("do_flip_channel_order")),
    }


def _by_channel(values: Any) -> tuple[float, ...]:
    return (values,) if isinstance(values, int | float) else tuple(values)
