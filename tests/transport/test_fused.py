"""The Triton kernel without a GPU. Triton reads its mode on import, so each check has a process."""

import importlib.util
import subprocess
import sys

import pytest
import torch
from support import ENVIRONMENT, require

from wgan.transport import sinkhorn, sinkhorn_divergence, solve_sinkhorn
from wgan.transport._solvers import entropic


class Shapes(torch.overrides.TorchFunctionMode):
    def __init__(self):
        self.seen = set()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.seen.add(getattr(result, "shape", None))
        return result


def agrees_with_float64():
    entropic._MOST_NARROW_DIMENSIONS = 0  # So that the reference forms its matrix in every case.
    cases = [
        (sinkhorn, (1, 64, 128, 16), {"epsilon": 8.0}),
        (sinkhorn_divergence, (2, 70, 3, 2), {"epsilon": 1.0}),
        (sinkhorn_divergence, (1, 2, 65, 70), {"epsilon": 30.0, "rho": 100.0}),
        (sinkhorn, (2, 67, 131, 5), {"epsilon": 0.01, "iterations": 2, "cost": "cosine"}),
    ]
    torch.manual_seed(0)
    for loss, (count, n, m, d), options in cases:
        b = torch.rand(count, m) * (torch.arange(m) != 1)
        inputs = [torch.randn(count, n, d), torch.randn(count, m, d) + 0.5, b / b.sum(1, True)]
        results = []
        for dtype, backend in ((torch.float32, "triton"), (torch.float64, "torch")):
            x, y, b = (each.to(dtype).clone().requires_grad_() for each in inputs)
            with Shapes() as shapes:
                values = loss(x, y, None, b, backend=backend, **options)
                gradients = torch.autograd.grad(values.sum(), (x, y, b))
            assert ((count, n, m) in shapes.seen) == (backend == "torch")
            plan = solve_sinkhorn(x, y, None, b, backend=backend, **options).plan
            results.append([values, plan, *gradients])
        for got, expected in zip(*results, strict=True):
            assert (got - expected).norm() <= 1e-3 * expected.norm(), (options, got, expected)


def compiles_for_an_h100_and_an_mi300():
    import triton
    from triton.backends.compiler import GPUTarget

    from wgan.transport._solvers import fused

    types = ["*fp32"] * 5 + ["fp32"] + ["i32"] * 3 + ["constexpr"] * 4
    signature = dict(zip(fused.soft_rows.arg_names, types, strict=True))
    for width, with_means in ((16, False), (64, True)):
        constants = {
            "TILE": fused.TILE,
            "WIDTH": width,
            "WITH_MEANS": with_means,
            "PRECISION": fused.PRECISIONS["cuda"],
        }
        source = triton.compiler.ASTSource(fused.soft_rows, signature, constants)
        kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32))
        assert kernel.asm["cubin"] and "sm_90" in kernel.asm["ptx"]
        assert kernel.metadata.shared <= 227 * 1024  # What an H100 gives one block.
    constants["PRECISION"] = fused.PRECISIONS["hip"]
    source = triton.compiler.ASTSource(fused.soft_rows, signature, constants)
    kernel = triton.compile(source, target=GPUTarget("hip", "gfx942", 64))
    assert kernel.asm["hsaco"] and kernel.metadata.shared <= 64 * 1024


@pytest.mark.parametrize("check", [agrees_with_float64, compiles_for_an_h100_and_an_mi300])
def test_the_kernel(check, tmp_path):
    require(importlib.util.find_spec("triton") is not None, "the triton extra")
    mode = {"TRITON_INTERPRET": str(int(check is agrees_with_float64))}
    environment = ENVIRONMENT | mode | {"TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, __file__, check.__name__], env=environment, check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "CUDA tensors"), ({"cost": "cityblock"}, "sqeuclidean"), ({"backend": "x"}, "one of")],
)
def test_what_the_kernel_cannot_do_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        sinkhorn(torch.ones(2, 2), torch.ones(2, 2), **{"backend": "triton"} | options)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
