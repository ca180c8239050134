"""A pretrained trunk's features, computed once per picture for studies and labelling alike."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from balearn.base.fingerprints import model_fingerprint
from balearn.learner.cache import ArrayCache
from balearn.models.trunks.eight_bit import (
    LEAST_COSINE,
    ConversionError,
    EightBitEncoder,
    float_graph,
    may_gain,
)
from balearn.models.trunks.identity import files_hash, is_download_of
from balearn.models.trunks.preprocessing import Preprocessing
from balearn.models.trunks.pretrained import (
    Encoder,
    cached,
    commit_of,
    fetch,
    float_dtype,
    revision,
)
from balearn.settings.records import Record, TrunkPrecision

Dtype = Literal["float32", "bfloat16", "float16", "int8"]

_CPU = torch.device("cpu")
_PREPROCESSING = TypeAdapter(Preprocessing)
# Existing caches name the first two by whether they are bfloat16.
_PRECISION_KEYS = {
    torch.float32: False,
    torch.bfloat16: True,
    torch.float16: "float16",
    torch.int8: "int8",
}


class FrozenTrunk(Record):
    """One exact pretrained model. A name alone is not enough, since the hub's model may change."""

    name: str  # on the hub, or a folder
    commit: str | None  # on the hub
    content: str  # that commit, or a hash of the folder's files
    precision: TrunkPrecision = "float"  # as it was asked for
    # A model that version 0.2 saved has neither of these.
    files: str | None = None  # a hash that is the same wherever they lie
    dtype: Dtype | None = None  # that the features are computed in, on any machine

    @classmethod
    def fetch(
        cls, name: str, commit: str | None = None, precision: TrunkPrecision = "float"
    ) -> Self:
        folder = fetch(name, commit)
        commit = commit_of(folder)
        content, files = commit or model_fingerprint(folder), files_hash(folder)
        return cls(name=name, commit=commit, content=content, precision=precision, files=files)

    @property
    def folder(self) -> Path:
        return fetch(self.name, self.commit)

    def on(self, device: torch.device, tell: Callable[[str], None] = warnings.warn) -> Self:
        """With the type that its precision comes to on `device`, which it then keeps."""
        dtype, fast = float_dtype(device), self.precision == "fast"
        if fast and device.type == "cpu" and may_gain(self.folder):
            if (cosine := _in_eight_bits(self).cosine) >= LEAST_COSINE:
                dtype = torch.int8
            else:
                tell(
                    f"trunk {self.name} computes in floats, which is slower: in 8 bits its "
                    f"features have a cosine of only {cosine:.3f} to those"
                )
        elif fast and device.type == "cuda" and dtype == torch.float32:
            dtype = torch.float16
        return self.computing_in(str(dtype))

    def computing_in(self, dtype: str | None) -> Self:
        return self.model_copy(update={"dtype": dtype and dtype.removeprefix("torch.")})

    def is_held_by(self, other: Self) -> bool:
        """Whether `other` has the same files, be they in the hub's cache or in a folder."""
        if self.files:
            return self.files == other.files
        if self.content == other.content:
            return True
        if self.commit is None:
            return self.content == model_fingerprint(other.folder)
        snapshot = cached(self.name, self.commit)
        if snapshot:
            return files_hash(snapshot) == other.files
        return is_download_of(other.folder, self.commit)


def picture_keys(pixels: np.ndarray) -> list[str]:
    """A hash of each image's pixels, equal for copies in any file format."""
    return [hashlib.sha256(image.tobytes()).hexdigest()[:32] for image in pixels]


class FeatureCache:
    def __init__(self, trunk: FrozenTrunk, shape: tuple[int, ...], device: torch.device) -> None:
        """For images of `shape`: channels, height and width."""
        trunk = trunk if trunk.dtype else _as_unrecorded(trunk, device)
        self.folder, self.device = trunk.folder, device
        self.dtype: torch.dtype = getattr(torch, str(trunk.dtype))
        self._trunk, applied = trunk, revision(str(self.folder))
        precision = _PRECISION_KEYS[self.dtype]
        self.store = ArrayCache(["features", trunk.content, [applied, precision], shape])

    def known(self, keys: Sequence[str]) -> dict[int, np.ndarray]:
        """The features of the pictures that have been seen before, by position in `keys`."""
        return {
            position: row
            for positions, arrays in self.store.find(keys)
            for position, row in zip(positions, arrays["features"], strict=True)
        }

    def of(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 [n, height, width, channels] -> float32 [n, width]. Give it a shard at a time."""
        rows = self.known(keys := picture_keys(pixels))
        if missing := [position for position in range(len(keys)) if position not in rows]:
            features = self._encoder(torch.from_numpy(pixels[missing])).numpy()
            self.store.add([keys[position] for position in missing], {"features": features})
            rows.update(zip(missing, features, strict=True))
        return np.stack([rows[position] for position in range(len(keys))])

    def graph(self) -> tuple[bytes, Preprocessing]:
        """The trunk as ONNX, and what must be done to an image before it."""
        if self.dtype == torch.int8:
            converted = _in_eight_bits(self._trunk)
            return converted.graph, converted.preprocess
        exact = Encoder(str(self.folder), _CPU, torch.float32)
        blank = torch.zeros(1, *exact.preprocess.size, 3, dtype=torch.uint8)
        return float_graph(exact, blank), exact.preprocess

    @cached_property
    def _encoder(self) -> Callable[[Tensor], Tensor]:
        """It takes seconds to load, and often is not needed."""
        if self.dtype == torch.int8:  # on the CPU, whatever the device
            return _in_eight_bits(self._trunk)
        return Encoder(str(self.folder), self.device, self.dtype)


def _as_unrecorded(trunk: FrozenTrunk, device: torch.device) -> FrozenTrunk:
    """A saved model with no record of its type has no setting to change, so it must still open."""
    try:
        return trunk.on(device)
    except ConversionError as error:
        warnings.warn(f"{error}. This model computes in floats", stacklevel=1)
        return trunk.computing_in(str(float_dtype(device)))


def _in_eight_bits(trunk: FrozenTrunk) -> EightBitEncoder:
    """A conversion is kept in the cache. A failure is not, so it is tried again."""
    store = ArrayCache(["eight-bit trunk", [trunk.content, revision(str(trunk.folder))]])
    for _, arrays in store.find(["model"]):
        graph, described = (arrays[name].tobytes() for name in ("graph", "preprocessing"))
        if graph:  # version 0.2 kept only graphs that passed, and an empty one for any other
            cosine = float(arrays.get("cosine", [1.0])[0])
            return EightBitEncoder(graph, _PREPROCESSING.validate_json(described), cosine)
    try:
        converted = EightBitEncoder.of(Encoder(str(trunk.folder), _CPU, torch.float32))
    except ConversionError as error:
        raise ConversionError(
            f"trunk {trunk.name} could not be converted to 8 bits ({error}). "
            "trunk_precision=float needs no conversion"
        ) from error
    parts = {
        "graph": converted.graph,
        "preprocessing": _PREPROCESSING.dump_json(converted.preprocess),
    }
    arrays = {name: np.frombuffer(part, np.uint8)[None] for name, part in parts.items()}
    store.add(["model"], arrays | {"cosine": np.array([converted.cosine])})
    return converted
