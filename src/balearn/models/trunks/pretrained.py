"""A frozen Hugging Face image model, as a function from pixels to features."""

import json
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from balearn.base.errors import InputError
from balearn.kernels.precision import has_native_bfloat16
from balearn.models.trunks.preprocessing import input_size, is_plain, recolouring

_INDEX = "model.safetensors.index.json"
_PREPROCESSING = "preprocessor_config.json"
_MASKING = "vit_mae"  # it hides and shuffles patches at random, even when it is not training
_CPU_BATCH, _GPU_BATCH = 8, 128


def fetch(name: str, commit: str | None = None) -> Path:
    """The model's folder: `name` itself, or the Hugging Face cache, downloading only if need be.

    With a `commit`, a model of the hub is exactly that snapshot.
    """
    if find_spec("transformers") is None:
        raise InputError(f"trunk {name} needs the `pretrained` extra: pip install transformers")
    folder = Path(name) if Path(name).is_dir() else _cached(name, commit) or _download(name, commit)
    if not _is_complete(folder):
        raise InputError(
            f"trunk {name} should have a config.json and weights in model.safetensors "
            "(pickled weights are not read)"
        )
    return folder


def commit_of(folder: Path) -> str | None:
    """Which version of a hub's model `folder` holds; None for a folder outside the hub's cache."""
    in_cache = folder.match("models--*/snapshots/*")
    return folder.name if in_cache else None


def revision(name: str) -> int:
    """Of how this trunk is applied. Features of different revisions must not be mixed."""
    folder = fetch(name)
    masks = _read(folder / "config.json").get("model_type") == _MASKING
    return int(masks or not is_plain(_read(folder / _PREPROCESSING)))


def _is_complete(folder: Path) -> bool:
    weights = set(_read(folder / _INDEX).get("weight_map", {}).values()) or {"model.safetensors"}
    return all((folder / file).is_file() for file in ["config.json", *weights])


def _cached(name: str, commit: str | None) -> Path | None:
    with suppress(OSError, ValueError):
        folder = _snapshot(name, commit, local_files_only=True)
        # Another program may have fetched the weights without what describes their inputs.
        if _is_complete(folder) and (folder / _PREPROCESSING).is_file():
            return folder
    return None


def _download(name: str, commit: str | None) -> Path:
    from huggingface_hub.errors import GatedRepoError

    try:
        return _snapshot(name, commit, local_files_only=False)
    except GatedRepoError as error:
        raise InputError(
            f"trunk {name} is gated. Ask for access on its Hugging Face page, then log in with "
            "`hf auth login` or set HF_TOKEN"
        ) from error
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        wanted = f"{name} at commit {commit}" if commit else name
        raise InputError(
            f"trunk {wanted} is no existing folder, is not in the Hugging Face cache, and could "
            f"not be downloaded ({_first_line(error)}). Check the name or the path"
        ) from error


def _snapshot(name: str, commit: str | None, local_files_only: bool) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            name,
            revision=commit,
            allow_patterns=["*.json", "model.safetensors", "*-of-*.safetensors"],
            ignore_patterns="*/*",
            local_files_only=local_files_only,
        )
    )


class Encoder:
    """uint8 images [n, height, width, channels] -> float32 features [n, width], on the CPU.

    Each row has a root mean square of 1, so a head needs no statistics of the dataset.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        folder = fetch(name)
        self.name, self.device = name, device
        self.dtype = torch.bfloat16 if has_native_bfloat16(device) else torch.float32
        model: Any = _load(name, folder)
        self.model = model.to(device, self.dtype).eval()
        self.has_class_token = any(
            key.endswith(("cls_token", "class_embedding")) for key in model.state_dict()
        )
        stated = _read(folder / _PREPROCESSING)
        self.size = input_size(stated, getattr(model.config, "image_size", None))
        self.channels = getattr(model.config, "num_channels", 3)
        self.recolour = recolouring(folder, stated, self.channels, device)
        self.masks = model.config.model_type == _MASKING
        if self.masks:
            model.config.mask_ratio = 0.0

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        batch = _CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH
        return torch.cat([self._features(self._pixels(part)).cpu() for part in images.split(batch)])

    def _pixels(self, images: Tensor) -> Tensor:
        pixels = images.to(self.device).movedim(-1, 1).float() / 255
        if pixels.shape[2:] != self.size:
            shrinks = pixels.shape[2] > self.size[0] or pixels.shape[3] > self.size[1]
            pixels = functional.interpolate(pixels, self.size, mode="bicubic", antialias=shrinks)
        if pixels.shape[1] != self.channels:
            pixels = pixels.mean(dim=1, keepdim=True).expand(-1, self.channels, -1, -1)
        return self.recolour(pixels.clamp(0, 1)).to(self.dtype)

    def _features(self, pixels: Tensor) -> Tensor:
        inputs = {"pixel_values": pixels}
        if self.masks:
            patches = self.model.embeddings.patch_embeddings.num_patches
            order = torch.arange(patches, device=self.device)
            inputs["noise"] = order.expand(len(pixels), -1)
        try:
            # Not the pooler's output: a classifier's checkpoint leaves that layer random.
            hidden = self.model(**inputs).last_hidden_state.float()
        except (AttributeError, TypeError, ValueError) as error:
            message = f"trunk {self.name} cannot turn images into features: {_first_line(error)}"
            raise InputError(message) from error
        if hidden.dim() == 4:
            features = hidden.mean(dim=(2, 3))
        elif self.has_class_token:
            features = torch.cat([hidden[:, 0], hidden[:, 1:].mean(dim=1)], dim=1)
        else:
            features = hidden.mean(dim=1)
        return functional.normalize(features) * features.shape[1] ** 0.5


def _load(name: str, folder: Path) -> nn.Module:
    import transformers

    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # it would list the classifier's weights as unused
    logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # each architecture and file format has errors of its own
        raise InputError(f"trunk {name} could not be loaded: {_first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    unused = ("pooler", "mask_token", "num_batches_tracked")
    if missing := [k for k in report["missing_keys"] if not any(word in k for word in unused)]:
        raise InputError(f"trunk {name} lacks weights that it needs, such as {min(missing)}")
    model = getattr(model, "vision_model", model)  # of an image and text pair, such as CLIP
    if model.main_input_name != "pixel_values":
        raise InputError(f"trunk {name} is not a model of images")
    return model


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} should be a JSON object: {error}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
