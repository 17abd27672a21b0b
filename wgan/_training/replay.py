"""An update that is recorded once as a CUDA graph, and then replayed with one launch."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from wgan._runtime import randomness
from wgan._runtime.errors import WganError, first_line, is_out_of_memory
from wgan._runtime.processes import Processes
from wgan._training.batches import Draw
from wgan._training.options import Settings

Update = Callable[[Draw], Mapping[str, Tensor | float]]
_WARM_UPDATES = 3  # They make the optimisers' state and cuDNN's choices, which a graph must not.


def check_replayable(settings: Settings, processes: Processes) -> None:
    train, optimizer = settings.train, settings.optimizer.name
    obstacles = {
        "several processes": processes.size > 1,
        "train.chunk_size": train.chunk_size is not None,
        "train.solver_iterations=null": train.solver_iterations is None,
        f"optimizer.name={optimizer}": optimizer not in ("adam", "adamw", "muon"),
        "optimizer._target_": settings.optimizer.make is not None,
    }
    if found := [name for name, present in obstacles.items() if present]:
        raise WganError(f"train.cuda_graph does not work with {found[0]}. Give up one of the two.")


class Replay:
    def __init__(self, update: Update, device: torch.device) -> None:
        self.update, self.device, self.calls = update, device, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, draw: Draw) -> Mapping[str, Tensor | float]:
        self.calls += 1
        # A graph cannot seed. Nor do the warm updates, so that a resumed run draws the same.
        seed, draw = draw.seed, replace(draw, seed=None)
        assert seed is not None
        if self.calls == _WARM_UPDATES + 1:
            self._capture(draw)
        randomness.seed_torch(seed, self.device)
        if self.calls <= _WARM_UPDATES:
            return self._warm(draw)
        for fixed, new in zip(self.inputs, draw.tensors(), strict=True):
            fixed.copy_(new)
        self.graph.replay()
        # Copied, since the next replay overwrites them before the log is flushed.
        return {
            key: value.clone() if isinstance(value, Tensor) else value
            for key, value in self.outputs.items()
        }

    def _warm(self, draw: Draw) -> Mapping[str, Tensor | float]:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            statistics = self.update(draw)
        torch.cuda.current_stream().wait_stream(self.stream)
        return statistics

    def _capture(self, draw: Draw) -> None:
        self.inputs = draw.tensors()
        try:
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.outputs = self.update(draw)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise WganError(
                f"This step cannot be captured as a CUDA graph ({first_line(error)}). Exact "
                "transport cannot, nor other code that reads from the GPU. Continue with "
                "resume=true train.cuda_graph=false."
            ) from error
