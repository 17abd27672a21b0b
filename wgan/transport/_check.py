"""A checker for losses with injected gradients."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@dataclass(frozen=True)
class GradientReport:
    """What `check_gradients` found. It is true if all is well.

    Args:
        errors: The relative error of the gradient in each floating-point input.
        leaked_bytes: The tensor memory that outlives one backward pass.
        problems: A sentence for each thing that is wrong.
    """

    errors: tuple[float, ...]
    leaked_bytes: int
    problems: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.problems


def check_gradients(
    loss: Callable[..., Tensor], inputs: Tensor | Sequence[Tensor], *, tolerance: float = 1e-4
) -> GradientReport:
    """Compare the gradients of `loss(*inputs)` with finite differences, and look for leaks.

    Args:
        loss: A function to a scalar. It is called on float64 copies of the inputs.
        inputs: A tensor or several. No `.grad` is read or written.
        tolerance: The largest relative error that passes.
    """
    given = [inputs] if isinstance(inputs, Tensor) else inputs
    points = [
        argument.detach().double().clone().requires_grad_()
        if argument.is_floating_point()
        else argument
        for argument in given
    ]
    varied = [index for index, point in enumerate(points) if point.requires_grad]
    if not varied:
        raise ValueError("inputs has no floating-point tensor to differentiate in.")
    upstream = -1.75  # Not 1, which would hide a backward that ignores it.

    def differentiate() -> tuple[Tensor, tuple[Tensor, ...]]:
        with torch.enable_grad():
            value = loss(*points)
            if value.numel() != 1 or not value.requires_grad:
                raise ValueError("loss must return a scalar that depends on its inputs.")
            leaves = [points[index] for index in varied]
            return value, torch.autograd.grad(upstream * value, leaves, materialize_grads=True)

    grads = differentiate()[1]
    errors = tuple(
        _gradient_error(loss, points, index, grad / upstream)
        for index, grad in zip(varied, grads, strict=True)
    )
    problems = [
        f"the gradient in inputs[{index}] is {error:.2g} off its finite differences"
        for index, error in zip(varied, errors, strict=True)
        if not error <= tolerance
    ]
    leaked = _leaked_bytes(lambda: differentiate()[0])
    if leaked:
        problems.append(f"{leaked} bytes outlive backward; keep tensors with save_for_backward")
    return GradientReport(errors, leaked, tuple(problems))


def _gradient_error(
    loss: Callable[..., Tensor], points: list[Tensor], index: int, grad: Tensor
) -> float:
    rng, point = torch.Generator().manual_seed(index), points[index].detach()
    step = 1e-6 * (float(point.std(correction=0)) or float(point.abs().max()) or 1.0)
    derivatives = []
    for _ in range(8):
        direction = torch.randn(point.shape, generator=rng, dtype=point.dtype).to(point.device)
        above, below = (
            float(loss(*points[:index], point + offset * direction, *points[index + 1 :]).detach())
            for offset in (step, -step)
        )
        derivatives.append([(above - below) / (2 * step), float((grad * direction).sum())])
    measured, claimed = torch.tensor(derivatives, dtype=torch.float64).T
    return float((measured - claimed).norm() / max(measured.norm(), claimed.norm(), 1e-12))


class _Allocations(TorchDispatchMode):
    """Weak references to the storage of every tensor that torch makes while this is active."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[StorageWeakRef, int] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = {_storage(leaf) for leaf in tree_leaves(args) if isinstance(leaf, Tensor)}
        wraps_array = func is torch.ops.aten.lift_fresh.default
        for leaf in tree_leaves(result):
            fresh = isinstance(leaf, Tensor) and (wraps_array or _storage(leaf) not in given)
            if fresh and leaf.numel() > 1:
                self.sizes[_storage(leaf)] = leaf.untyped_storage().nbytes()
        return result


def _storage(tensor: Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _leaked_bytes(run: Callable[[], Tensor]) -> int:
    """What one forward and backward leaves alive, with the loss kept and the collector off."""
    with _Allocations():
        run()  # Lazy imports and caches are no leak.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with _Allocations() as allocations:
            kept = run()
        allocations.sizes.pop(_storage(kept), None)
        return sum(size for storage, size in allocations.sizes.items() if not storage.expired())
    finally:
        if collecting:
            gc.enable()
