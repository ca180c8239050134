"""A training step replayed as a CUDA graph, since small networks are bound by kernel launches."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Work = Callable[[], None]


def capture(work: Work) -> Work:
    """Record `work`, and return what replays it. It runs first, so its effects need undoing."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # libraries choose kernels and workspaces on their first calls
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    # A capture that fails as it ends would otherwise leave its own stream as the current one.
    with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
        work()
    return graph.replay


class ReplayedStep:
    """Calls `step`, by a graph for each shape of its arguments that proves equal to it.

    `state` is every tensor that a step changes. `evidence` is the part to compare: Adam's mean
    gradients, since its first updates to the weights are ±1 whatever the gradient's size.
    """

    def __init__(
        self,
        step: Callable[..., None],
        state: Sequence[Tensor],
        evidence: Sequence[Tensor],
        capture: Callable[[Work], Work] = capture,
    ) -> None:
        self.step, self.state, self.evidence, self.capture = step, state, evidence, capture
        self.graphs: dict[tuple[torch.Size, ...], tuple[list[Tensor], Work]] = {}
        self.failed = False

    def __call__(self, *arguments: Tensor) -> None:
        shapes = tuple(argument.shape for argument in arguments)
        if not self.failed and shapes not in self.graphs:
            slots = [argument.clone() for argument in arguments]
            try:
                self.graphs[shapes] = slots, self._checked(lambda: self.step(*slots))
            except RuntimeError as error:
                warnings.warn(f"training without CUDA graphs: {error}", stacklevel=2)
                self.failed = True
        if self.failed:
            self.step(*arguments)
            return
        slots, replay = self.graphs[shapes]
        for slot, argument in zip(slots, arguments, strict=True):
            slot.copy_(argument)
        replay()

    def _checked(self, work: Work) -> Work:
        expected = self._outcome(work)
        replay: list[Work] = []
        self._outcome(lambda: replay.append(self.capture(work)))
        error = (self._outcome(replay[0]) - expected).norm()
        if error > 0.01 * expected.norm() or (error.isnan() and expected.isfinite().all()):
            raise RuntimeError("the captured step disagrees with the eager one")
        return replay[0]

    def _outcome(self, work: Work) -> Tensor:
        """How `work` changes the evidence. The state and the random state are then put back."""
        saved, before = [tensor.detach().clone() for tensor in self.state], self._evidence()
        try:
            with torch.random.fork_rng(devices=[before.device] if before.is_cuda else []):
                work()
                return self._evidence() - before
        finally:
            for tensor, value in zip(self.state, saved, strict=True):
                tensor.detach().copy_(value)
                tensor.grad = None

    def _evidence(self) -> Tensor:
        return torch.cat([tensor.flatten() for tensor in self.evidence])
