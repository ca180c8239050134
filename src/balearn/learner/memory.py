"""What a saved model keeps of its images, to notice unfamiliar ones and to learn from more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from balearn.data.near_copies import Frame
from balearn.learner.novelty import Familiar

_FAMILIAR = [f"familiar/{name}" for name in ("centre", "length", "sample", "groups")]
_INPUTS = "labelled_inputs"


@dataclass(frozen=True)
class Memory:
    """A model of format 1 has none of it."""

    familiar: Familiar | None = None
    inputs: np.ndarray | None = None  # of the training labels, in their order, as a pool has them
    keys: Sequence[str] = ()  # a hash of each of those pictures

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {} if self.inputs is None else {_INPUTS: self.inputs}
        if found := self.familiar:
            arrays |= dict(zip(_FAMILIAR, [*found.frame, found.sample, found.groups], strict=True))
        return arrays

    @classmethod
    def read(cls, arrays: Mapping[str, np.ndarray], keys: Sequence[str]) -> "Memory":
        if _FAMILIAR[0] not in arrays:
            return cls(None, arrays.get(_INPUTS), keys)
        centre, length, sample, groups = (arrays[name] for name in _FAMILIAR)
        return cls(Familiar(Frame(centre, length), sample, groups), arrays.get(_INPUTS), keys)
