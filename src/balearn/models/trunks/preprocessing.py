"""The inputs that a pretrained model expects, as its preprocessor_config.json says."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Recolour = Callable[[Tensor], Tensor]  # from 0 to 1, [n, channels, height, width] -> inputs

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_EXTRA_STEPS = ("do_flip_channel_order", "do_flip_channels", "include_top", "rescale_offset")
_PROBE_SIDE = 64


def input_size(stated: dict[str, Any], fallback: Any) -> tuple[int, int]:
    crop = stated.get("crop_size") if stated.get("do_center_crop", True) else None
    size = crop or stated.get("size") or fallback or 224
    if isinstance(size, dict):
        size = [size.get(key) or size.get("shortest_edge") or 224 for key in ("height", "width")]
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def is_plain(stated: dict[str, Any]) -> bool:
    """Whether (pixels / 255 − mean) / std is all there is to do, with no default to look up."""
    return not stated or (
        all(stated.get(key) for key in _IMAGENET)
        and all(stated.get(key, True) for key in ("do_normalize", "do_rescale"))
        and math.isclose(stated.get("rescale_factor") or 1 / 255, 1 / 255, rel_tol=1e-3)
        and not any(stated.get(key) for key in _EXTRA_STEPS)
    )


def recolouring(
    folder: Path, stated: dict[str, Any], channels: int, device: torch.device
) -> Recolour:
    if not is_plain(stated):
        with suppress(ImportError, OSError, ValueError):  # no processor is known for this model
            return _as_its_processor(folder, channels, device)
    if not stated.get("do_normalize", True):
        return lambda pixels: pixels
    mean, std = (
        torch.tensor(stated.get(key) or usual, device=device).view(-1, 1, 1)[:channels]
        for key, usual in _IMAGENET.items()
    )
    return lambda pixels: (pixels - mean) / std


def _as_its_processor(folder: Path, channels: int, device: torch.device) -> Recolour:
    """Every processor changes colours affinely, so black and the primaries show how.

    Calling it on each image would crop the image, and on the CPU.
    """
    from transformers import AutoImageProcessor

    colours = 255 * torch.cat([torch.zeros(1, channels), torch.eye(channels)]).byte()
    swatches = [colour.repeat(_PROBE_SIDE, _PROBE_SIDE, 1).numpy() for colour in colours]
    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    seen = processor(swatches, input_data_format="channels_last", return_tensors="pt").pixel_values
    centres = seen[..., seen.shape[-2] // 2, seen.shape[-1] // 2].to(device, torch.float32)
    black, mixing = centres[0].view(-1, 1, 1), centres[1:] - centres[0]
    return lambda pixels: torch.einsum("nchw,cd->ndhw", pixels, mixing) + black
