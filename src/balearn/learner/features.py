"""A pretrained trunk's features, computed once per picture for studies and labelling alike."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from balearn.base.fingerprints import model_fingerprint
from balearn.kernels.precision import has_native_bfloat16
from balearn.learner.cache import ArrayCache
from balearn.models.trunks.pretrained import Encoder, commit_of, fetch, revision
from balearn.settings.records import Record


class FrozenTrunk(Record):
    """One exact pretrained model. A name alone is not enough, since the hub's model may change."""

    name: str  # on the hub, or a folder
    commit: str | None  # on the hub
    content: str  # that commit, or a hash of the folder's files

    @classmethod
    def fetch(cls, name: str, commit: str | None = None) -> "FrozenTrunk":
        folder = fetch(name, commit)
        commit = commit_of(folder)
        return cls(name=name, commit=commit, content=commit or model_fingerprint(folder))


def picture_keys(pixels: np.ndarray) -> list[str]:
    """A hash of each image's pixels, equal for copies in any file format."""
    return [hashlib.sha256(image.tobytes()).hexdigest()[:32] for image in pixels]


class FeatureCache:
    def __init__(self, trunk: FrozenTrunk, shape: tuple[int, ...], device: torch.device) -> None:
        """For images of `shape`: channels, height and width."""
        self.folder, self.device = fetch(trunk.name, trunk.commit), device
        applied = [revision(str(self.folder)), has_native_bfloat16(device)]
        self.store = ArrayCache(["features", trunk.content, applied, shape])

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

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(str(self.folder), self.device)  # seconds to load, and often not needed
