"""Count the operations of a default step that would launch a kernel, and its waits for the device.

No GPU is needed: the step runs on meta tensors, which take an accelerator's path through the code.
It needs Triton. Arguments are options of `wgan.train`; without any, each kind of data is counted.
"""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from _defaults import defaults
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.runtime.jit import KernelInterface

from wgan._config import build, compose, overrides, recipes
from wgan._runtime.processes import Processes
from wgan._training.state import State
from wgan._training.step import Step
from wgan.transport._solvers import gpu

META = torch.device("meta")
_NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view"}
# On a GPU these read a status or a size, or copy from the host and wait for that.
_HIDDEN_WAITS = {"_linalg_check_errors", "lift_fresh"}


class Counting(TorchDispatchMode):
    """Views and allocations are not counted. Reading from the device gives ones."""

    def __init__(self) -> None:
        super().__init__()
        self.launches: Counter[str] = Counter()
        self.waits = 0
        self.sinkhorn: Counter[tuple[int, ...]] = Counter()  # Launches for each shape of problems.

    def launcher(self, kernel: Any, grid: tuple[int, ...]) -> Callable[..., None]:
        """Stands in for Triton's."""

        def launch(costs: Tensor, *arguments: Any, **options: Any) -> None:
            self.launches[kernel.fn.__name__] += 1
            self.sinkhorn[tuple(costs.shape)] += 1

        return launch

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name == "_local_scalar_dense" and args[0].is_meta:
            self.waits += 1
            return 1
        if name == "_to_copy" and kwargs.get("device", args[0].device) != args[0].device:
            if args[0].is_meta:
                self.waits += 1
                return torch.ones(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
            self.waits += not kwargs.get("non_blocking")
        result = func(*args, **kwargs)
        if any(isinstance(each, Tensor) and each.is_meta for each in tree_leaves((args, result))):
            self.waits += name in _HIDDEN_WAITS
            if not func.is_view and name not in _NO_KERNEL:
                self.launches[name] += 1
        return result


def count(options: Sequence[str]) -> Counting:
    """Of the second step, when the optimisers have their state."""
    given = overrides.parse(options)
    config = compose.compose(given)
    data = build.source(config, Path(), trust=True).load()
    facts = recipes.Facts(data.spec, gpu_memory=80 * 2**30)
    config = compose.compose(given, facts=facts)
    recipes.settle_batch_size(config, facts)
    with (
        # torch has its fused Adam and autocast for a GPU, and not for meta tensors.
        mock.patch("torch.optim.adam._device_dtype_check_for_fused"),
        mock.patch("torch.autocast"),
        mock.patch.object(gpu, "has_kernels", lambda device: True),
        mock.patch.object(KernelInterface, "__getitem__", lambda *at: counting.launcher(*at)),
    ):
        step = Step(State(build.settings(config, trust=True), data, META, Processes(), None))
        with contextlib.closing(step):
            for progress in (0.0, 0.5):
                with Counting() as counting:
                    step(progress)
    return counting


def main() -> None:
    with defaults() as cases:
        for name, options in ({"this step": sys.argv[1:]} if sys.argv[1:] else cases).items():
            found = count(options)
            print(f"{name}: {found.launches.total():,} launches, {found.waits} waits")
            print("   ", ", ".join(f"{op} {n}" for op, n in found.launches.most_common(8)))
            for shape, launches in found.sinkhorn.items():
                print(f"    Sinkhorn on {'×'.join(map(str, shape))}: {launches}")


if __name__ == "__main__":
    main()
