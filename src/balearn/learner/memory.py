"""What a saved model keeps of its images, to notice unfamiliar ones and to learn from more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from balearn.data.near_copies import Frame
from balearn.learner.novelty import Familiar

_FAMILIAR = "familiar/centre", "familiar/length", "familiar/sample"
_INPUTS = "labelled_inputs"


@dataclass(frozen=True)
class Memory:
    """A model of format 1 has none of it."""

    familiar: Familiar | None = None
    inputs: np.ndarray | None = None  # of the training labels, in their order, as a pool has them
    keys: Sequence[str] = ()  # a hash of each of those pictures
    accuracy: str = ""  # what a check found among its images, in words

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {} if self.inputs is None else {_INPUTS: self.inputs}
        if self.familiar:
            arrays |= dict(
                zip(_FAMILIAR, [*self.familiar.frame, self.familiar.sample], strict=True)
            )
        return arrays

    @classmethod
    def read(cls, arrays: Mapping[str, np.ndarray], keys: Sequence[str], accuracy: str) -> "Memory":
        centre, length, sample = (arrays.get(name) for name in _FAMILIAR)
        if centre is None or length is None or sample is None:
            return cls(None, arrays.get(_INPUTS), keys, accuracy)
        return cls(Familiar(Frame(centre, length), sample), arrays.get(_INPUTS), keys, accuracy)
