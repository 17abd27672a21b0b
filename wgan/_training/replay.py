"""An update that is recorded once as a CUDA graph, and then replayed with one launch."""

import contextlib
import functools
import warnings
from collections import Counter
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from wgan._runtime import first_line, notify
from wgan._runtime.device import pinned
from wgan._training.batches import Picked, seed_for_noise
from wgan._training.monitoring.memory import PEAK
from wgan.objectives import Phase, Statistics

Update = Callable[[Phase, Picked], Statistics]
_WARM_UPDATES = 3  # They make the optimisers' state and cuDNN's choices, which a graph must not.


class Replays:
    """Stands in for `update`, with a graph for each phase. If one fails to record, none is used."""

    def __init__(self, update: Update, device: torch.device, forget: Callable[[], None]) -> None:
        """`forget` drops the gradients that a failed recording has left, which hold no numbers."""
        self.update, self.device, self.forget = update, device, forget
        self.stream, self.has_failed = torch.cuda.Stream(), False
        self.calls: Counter[Phase] = Counter()
        self.graphs: dict[Phase, _Graph] = {}

    def __call__(self, phase: Phase, picked: Picked) -> Statistics:
        # A graph cannot seed. Nor do the warm updates, so that a resumed run draws the same.
        seed, picked = picked.seed, picked._replace(seed=None)
        assert seed is not None
        if self.calls[phase] == _WARM_UPDATES and not self.has_failed:
            self._try_to_record(phase, picked)
        self.calls[phase] += 1
        seed_for_noise(seed, self.device)
        if phase in self.graphs:
            return self.graphs[phase].replay(picked)
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            statistics = self.update(phase, picked)
        torch.cuda.current_stream().wait_stream(self.stream)
        return statistics

    def _try_to_record(self, phase: Phase, picked: Picked) -> None:
        update = functools.partial(self.update, phase)
        try:
            self.graphs[phase] = _Graph(update, picked, self.stream, self.device)
        except RuntimeError as error:
            self.graphs, self.has_failed = {}, True
            self.forget()
            notify(
                f"This step cannot be recorded as a CUDA graph ({first_line(error)}), as happens "
                "with exact transport. Training goes on without one, which is slower."
            )


class _Graph:
    """One recorded update, with the memory that it reads and writes. Recording runs nothing."""

    def __init__(
        self,
        update: Callable[[Picked], Statistics],
        picked: Picked,
        stream: torch.cuda.Stream,
        device: torch.device,
    ) -> None:
        self.graph, self.inputs, self.device = torch.cuda.CUDAGraph(), picked.to(device), device
        with _recording(self.graph, stream, device):
            statistics = update(self.inputs)
            tensors = {key: each for key, each in statistics.items() if isinstance(each, Tensor)}
            self.outputs = torch.stack([tensor.reshape(()) for tensor in tensors.values()])
        self.keys = list(tensors)
        # torch's counters do not see a replay, which takes the memory that the recording did.
        self.statistics = statistics | {PEAK: torch.cuda.max_memory_allocated(device)}

    def replay(self, picked: Picked) -> Statistics:
        for fixed, new in zip(self.inputs.tensors(), picked.tensors(), strict=True):
            fixed.copy_(pinned(new, self.device), non_blocking=True)
        self.graph.replay()
        # Copied, since the next replay overwrites them before the log is flushed.
        return self.statistics | dict(zip(self.keys, self.outputs.clone().unbind(), strict=True))


@contextlib.contextmanager
def _recording(
    graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream, device: torch.device
) -> Iterator[None]:
    """Leaves torch fit for use if it fails, which `torch.cuda.graph` alone does not."""
    generator = torch.cuda.default_generators[device.index]
    sound, mode = generator.clone_state(), torch.cuda.get_sync_debug_mode()
    try:
        with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream):
            # A read from the device then raises in torch, before CUDA itself gives up.
            _set_sync_mode("error")
            try:
                yield
            finally:
                _set_sync_mode(mode)
    except RuntimeError:
        generator.graphsafe_set_state(sound)  # Its own state may still believe that it records.
        raise


def _set_sync_mode(mode: int | str) -> None:
    with warnings.catch_warnings(action="ignore"):  # torch calls the feature a prototype.
        torch.cuda.set_sync_debug_mode(mode)
