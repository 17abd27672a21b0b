"""Count the operations of a default step that would launch a kernel, and its waits for the device.

No GPU is needed: the step runs on meta tensors, which take an accelerator's path through the code.
Arguments are options of `wgan.train`; without any, each kind of data is counted.
"""

import contextlib
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from wgan._config import alignment, build, compose, overrides
from wgan._runtime.processes import Processes
from wgan._training.state import State
from wgan._training.step import Step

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
    config = alignment.suited(
        config, data.spec, lambda recipe: compose.compose(compose.with_recipe(given, recipe))
    )
    # torch has its fused Adam and autocast for a GPU, and not for meta tensors.
    with mock.patch("torch.optim.adam._device_dtype_check_for_fused"), mock.patch("torch.autocast"):
        step = Step(State(build.settings(config, trust=True), data, META, Processes(), None))
        with contextlib.closing(step.batches):
            for progress in (0.0, 0.5):
                with Counting() as counting:
                    step(progress)
    return counting


@contextlib.contextmanager
def defaults() -> Iterator[dict[str, list[str]]]:
    """Options for each kind of data. The counts depend on its shape alone, so it is random."""
    rng = np.random.default_rng(0)
    arrays = {
        "grey images, 28×28": ("images", rng.integers(0, 256, (200, 28, 28), np.uint8)),
        "colour images, 32×32": ("images", rng.integers(0, 256, (200, 32, 32, 3), np.uint8)),
        "vectors, 10 columns": ("array", rng.normal(size=(600, 10))),
        "signals, 24×3": ("signals", rng.normal(size=(200, 24, 3)).cumsum(1)),
        "signals, 256×1": ("signals", rng.normal(size=(200, 256))),
        "fields, 32×32×2": ("fields", rng.normal(size=(200, 32, 32, 2))),
    }
    with tempfile.TemporaryDirectory() as scratch:
        cases = {"ring": ["data=ring"], "gaussians8, exact": ["data=gaussians8"]}
        for index, (name, (source, values)) in enumerate(arrays.items()):
            np.save(file := Path(scratch, f"{index}.npy"), values)
            cases[name] = [f"data={source}", f"data.path={file}"]
        np.save(file := Path(scratch, "section.npy"), rng.integers(0, 3, (100, 100)))
        section = ["data=fields", f"data.path={file}", "data.window=32"]
        cases |= {"phases, 32×32": section, "volumes, 32³": [*section, "data.volume=true"]}
        np.save(coarse := Path(scratch, "coarse.npy"), arrays["fields, 32×32×2"][1][:, ::4, ::4])
        np.save(file := Path(scratch, "recording.npy"), rng.normal(size=(3000, 7)))
        cases |= {
            "given fields": [*cases["fields, 32×32×2"], f"data.given={coarse}"],
            "fields with holes": [*cases["fields, 32×32×2"], "data.gaps=true"],
            "forecasts": ["data=signals", f"data.path={file}", "data.window=24", "data.past=48"],
        }
        table = pd.DataFrame(rng.normal(size=(600, 6))).add_prefix("number")
        table = table.join(pd.DataFrame(rng.choice(list("abcd"), (600, 8))).add_prefix("word"))
        table.to_csv(file := Path(scratch, "table.csv"), index=False)
        yield cases | {"table, 14 columns": ["data=table", f"data.path={file}"]}


def main() -> None:
    with defaults() as cases:
        for name, options in ({"this step": sys.argv[1:]} if sys.argv[1:] else cases).items():
            found = count(options)
            print(f"{name}: {found.launches.total():,} launches, {found.waits} waits")
            print("   ", ", ".join(f"{op} {n}" for op, n in found.launches.most_common(8)))


if __name__ == "__main__":
    main()
