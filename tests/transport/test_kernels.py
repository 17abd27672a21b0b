"""The Triton kernels without a GPU. Triton reads its mode on import, so each has a process."""

import contextlib
import importlib.util
import subprocess
import sys
from collections import Counter
from functools import partial
from importlib.metadata import version
from unittest import mock

import numpy as np
import pytest
import torch
from support import ENVIRONMENT, require

from wgan._runtime import products
from wgan._runtime.processes import Processes
from wgan.objectives import Batch, Transport
from wgan.objectives._transport import solve_all
from wgan.transport import sinkhorn, sinkhorn_divergence, solve_sinkhorn
from wgan.transport._solvers import entropic, gpu

COSTS = "sqeuclidean", "euclidean", "cityblock", "cosine", lambda x, y: torch.cdist(x, y) ** 1.5


@contextlib.contextmanager
def launches(run=True):
    """Collects each launch's kernel, grid, arguments and options."""
    from triton.runtime.jit import KernelInterface

    seen, launcher = [], KernelInterface.__getitem__

    def noting(kernel, grid):
        def launch(*arguments, **options):
            seen.append((kernel, grid, arguments, options))
            return run and launcher(kernel, grid)(*arguments, **options)

        return launch

    with mock.patch.object(KernelInterface, "__getitem__", noting):
        yield seen


def names(seen):
    return Counter(kernel.fn.__name__ for kernel, *_ in seen)


def weights(count, size):
    """Uneven, and some are zero."""
    drawn = torch.rand(count, size) ** 3 * (torch.rand(count, size) > 0.2)
    drawn[:, 0] += 0.1
    return drawn / drawn.sum(1, keepdim=True)


def random_problem(seed, equal=False):
    rng, _ = np.random.default_rng(seed), torch.manual_seed(seed)
    count, n, m, d = rng.integers([1, 3, 3, 2], [3, 90, 150, 65]).tolist()
    m = n if equal else m
    x, y = torch.randn(count, n, d), torch.randn(count, m, d) + 0.3
    return x / d**0.5, y / d**0.5, weights(count, n), weights(count, m)


def compare(loss, inputs, **options):
    """The value and all four gradients against float64, within 0.2%. Returns the launches."""
    results = []
    with launches() as seen:
        for dtype, backend in ((torch.float32, "auto"), (torch.float64, "torch")):
            leaves = [each.to(dtype).clone().requires_grad_() for each in inputs]
            values = loss(*leaves, backend=backend, **options)
            results.append([values, *torch.autograd.grad(values.sum(), leaves)])
    for got, expected in zip(*results, strict=True):
        error = (got - expected).norm() - 2e-3 * expected.norm()
        assert error <= 1e-6, (options, inputs[0].shape, inputs[1].shape, got, expected)
    return seen


def dense_agrees_with_float64():
    for seed, cost in enumerate(COSTS):
        loss = sinkhorn_divergence if seed % 2 else sinkhorn
        assert names(compare(loss, random_problem(seed), cost=cost, epsilon=0.1))["_iterate"]
    equal = random_problem(5, equal=True)
    assert compare(sinkhorn_divergence, equal, epsilon=0.1)
    # Both clouds' own problems share the launches of the one between them.
    for cost in COSTS[:2]:
        seen = compare(sinkhorn_divergence, equal[:2], cost=cost, epsilon=0.1)
        assert names(seen) == {"_iterate": 1, "_finish": 1}
    for count, epsilon in ((1, 0.1), (4, 0.1), (3, 1e-3)):
        x, y, a, b = random_problem(count)
        # A count leaves a weightless point's potential open, and so the gradient in its weight.
        assert compare(partial(sinkhorn, b=b), (x, y, a), epsilon=epsilon, iterations=count)
    assert compare(sinkhorn, [torch.randn(1, 3), torch.randn(1, 3), *torch.ones(2, 1)], epsilon=0.5)

    x, y, a, b = random_problem(6)
    y[:, -1], b[:, -1] = 0.8, 0  # Far from all, and without weight.
    plans = [
        solve_sinkhorn(x, y, a, b / b.sum(1, True), epsilon=0.2, backend=backend)
        for backend in ("triton", "torch")
    ]
    torch.testing.assert_close(*((each.plan, each.g - each.g[:, :1]) for each in plans), **CLOSE)


def programs_share_a_problem():
    torch.manual_seed(0)
    inputs = *torch.randn(2, 1, 130, 2), weights(1, 130), weights(1, 130)
    seen = compare(sinkhorn_divergence, inputs[:2], epsilon=2.0)
    assert seen[0][1] == (9, 3) and names(seen) == {"_iterate": 8, "_finish": 1}
    assert names(compare(sinkhorn, inputs[:3], epsilon=0.1, iterations=3)).total() == 3


def a_small_epsilon_agrees_with_float64():
    torch.manual_seed(0)
    inputs = torch.randn(1, 24, 2), torch.randn(1, 30, 2), weights(1, 24), weights(1, 30)
    for epsilon in (0.02, 0.002):  # 0.5% and 0.05% of the mean cost.
        assert names(compare(sinkhorn_divergence, inputs, epsilon=epsilon))["_iterate"]


def barriers_agree_with_float64():
    """As training states them: classes, and no sample to itself. A term's count is exact."""
    for seed, options in enumerate([{}, {"primal": True}, {"iterations": 8}, {"iterations": 2}]):
        x, y, *_ = random_problem(seed, equal=True)
        labels, results = torch.arange(x.shape[1]) % 3, []
        for dtype, has_kernels in ((torch.float32, True), (torch.float64, False)):
            leaves = [each[0].to(dtype).requires_grad_() for each in (x, y)]
            clouds = [Batch(leaf, labels).cloud() for leaf in leaves]
            problem = Transport(*clouds, epsilon=0.1, leave_one_out=True, **options)
            with (
                mock.patch.object(gpu, "has_kernels", return_value=has_kernels),
                mock.patch("wgan.objectives._transport.TOLERANCE", 1e-4),
                launches() as seen,
            ):
                value = solve_all([problem], Processes(), 2000)[0][problem]
            assert bool(seen) == has_kernels
            results.append([value, *torch.autograd.grad(value, leaves)])
        for got, expected in zip(*results, strict=True):
            assert (got - expected).norm() <= 2e-3 * expected.norm(), (options, got, expected)


def a_count_from_zero_serves_far_points_as_logarithms_do():
    x, y = 0.3 * torch.randn(12, 2), 0.3 * torch.randn(12, 2)
    y[:4, 0] += torch.tensor([2.5, 3, 3.5, 4])  # Their first mass is between e⁻³⁰ and e⁻¹⁴⁰.
    logits = (-torch.cdist(x, y).double().square() / 0.1).log_softmax(1)
    for count in range(1, 5):
        leaf = x.clone().requires_grad_()
        clouds = Batch(leaf).cloud(), Batch(y).cloud()
        problem = Transport(*clouds, epsilon=0.1, iterations=count, from_zero=True)
        (gradient,) = torch.autograd.grad(solve_all([problem], Processes(), 9)[0][problem], leaf)
        expected = 2 * (x - logits.exp().float() @ y) / 12
        assert (gradient - expected).norm() <= 1e-4 * expected.norm(), count
        logits = logits.log_softmax(0).log_softmax(1)


def a_count_from_zero_does_so_in_the_kernel():
    with launches() as seen:
        a_count_from_zero_serves_far_points_as_logarithms_do()
    assert seen


@pytest.mark.parametrize("compiled_for", [("cpu",), ()])
def test_a_count_from_zero_does_so_on_a_cpu(monkeypatch, compiled_for):
    monkeypatch.setattr(entropic, "_COMPILED_FOR", compiled_for)
    a_count_from_zero_serves_far_points_as_logarithms_do()


def streamed_agrees_with_float64():
    cases = [
        (sinkhorn, {"epsilon": 0.2}),
        (sinkhorn_divergence, {"epsilon": 0.3, "cost": "cosine"}),
        (sinkhorn_divergence, {"epsilon": 0.3, "rho": 2.0}),
        (sinkhorn, {"epsilon": 0.002, "iterations": 2}),
    ]
    with mock.patch.object(entropic, "is_roomy_for", return_value=False):
        for seed, (loss, options) in enumerate(cases):
            assert set(names(compare(loss, random_problem(seed), **options))) == {"_soft_rows"}
        x, y, *_ = random_problem(0)
        assert sinkhorn(1e6 * x, y, epsilon=1.0, iterations=1).isfinite().all()  # Beyond float16.


def torch_does_the_rest():
    x, y = torch.randn(2, 20, 70)
    with launches() as seen:
        sinkhorn(x, y, epsilon=20.0, rho=50.0)
        sinkhorn(x, y, epsilon=20.0, backend="torch")
        sinkhorn(x.double(), y.double(), epsilon=20.0)
    assert not seen


def compiles_for_a_t4_an_a100_and_an_h100():
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    from wgan.transport._solvers import dense_gpu

    with mock.patch.object(gpu, "has_kernels", return_value=True), launches(run=False) as seen:
        # Triton makes a size of 1 a constant. The longest row takes the most registers.
        for n, m in ((1, 1), (16, 2**14)):
            cloud, other = (Batch(torch.ones(side, 2)).cloud() for side in (n, m))
            solve_all([Transport(cloud, other, epsilon=1.0)], Processes(), 1)
        dense_gpu.try_out(torch.device("cpu"))
        for d in (3, 64):
            sinkhorn(torch.ones(70, d, requires_grad=True), torch.ones(96, d), iterations=1, rho=1)
    assert set(names(seen)) == {"_iterate", "_finish", "_soft_rows"}
    # With the shared memory that a block gets on a T4, and on the cards after it.
    for capability, kilobytes in ((75, 64), (80, 99), (90, 99)):
        card = mock.Mock()
        card.get_current_device.return_value = capability
        card.get_current_target.return_value = GPUTarget("cuda", capability, 32)
        driver.set_active(card)
        for kernel, grid, arguments, options in seen:
            compiled = kernel.warmup(*arguments, grid=grid, **options)
            assert compiled.asm["cubin"] and f"sm_{capability}" in compiled.asm["ptx"]
            assert compiled.metadata.shared <= kilobytes * 1024


CLOSE = {"atol": 2e-4, "rtol": 1e-3}
INTERPRETED = [
    dense_agrees_with_float64,
    programs_share_a_problem,
    a_small_epsilon_agrees_with_float64,
    barriers_agree_with_float64,
    a_count_from_zero_does_so_in_the_kernel,
    streamed_agrees_with_float64,
    torch_does_the_rest,
]


@pytest.mark.parametrize(
    "checks",
    [INTERPRETED, [compiles_for_a_t4_an_a100_and_an_h100]],
    ids=["interpreted", "compiles"],
)
def test_the_kernels(checks, tmp_path):
    require(importlib.util.find_spec("triton") is not None, "Triton")
    interprets, is_old = checks is INTERPRETED, version("triton").startswith("3.6.")
    if interprets and is_old and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        pytest.skip("the interpreter of Triton 3.6 fails beside this NumPy")
    mode = {"TRITON_INTERPRET": str(int(interprets)), "TRITON_CACHE_DIR": str(tmp_path)}
    words = [sys.executable, __file__, *(check.__name__ for check in checks)]
    subprocess.run(words, env=ENVIRONMENT | mode, check=True)


@pytest.mark.parametrize(("backend", "message"), [("triton", "CUDA tensors"), ("x", "one of")])
def test_a_backend_that_cannot_serve_is_named(backend, message):
    with pytest.raises(ValueError, match=message):
        sinkhorn(torch.ones(2, 2), torch.ones(2, 2), backend=backend)


@pytest.mark.parametrize("lacking", [None, "triton", "a compiler", "a recent card"])
def test_a_gpu_without_what_the_kernels_need_goes_without_them(monkeypatch, lacking):
    failure = RuntimeError("no C compiler") if lacking == "a compiler" else None
    kernels = None if lacking == "triton" else mock.Mock(**{"try_out.side_effect": failure})
    monkeypatch.delattr("wgan.transport._solvers.dense_gpu", raising=False)
    monkeypatch.setitem(sys.modules, "wgan.transport._solvers.dense_gpu", kernels)
    capability = (6, 1) if lacking == "a recent card" else (8, 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert gpu.has_kernels.__wrapped__(torch.device("cuda")) == (lacking is None)


@pytest.mark.parametrize("size", [1e-20, 1.0, 1e10])
def test_a_product_of_float16_halves_keeps_the_digits_of_float32(monkeypatch, size):
    left, right, bmm = size * torch.randn(2, 30, 40), torch.randn(2, 40, 21), torch.bmm
    monkeypatch.setattr(torch, "bmm", lambda *halves, out_dtype: bmm(*(h.float() for h in halves)))
    expected = left.double() @ right.double()
    assert (products._by_halves(left, right) - expected).norm() < 1e-6 * expected.norm()


if __name__ == "__main__":
    np.seterr(all="ignore")  # The interpreter would warn of lanes that the kernels discard.
    for name in sys.argv[1:]:
        globals()[name]()
