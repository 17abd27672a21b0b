import shutil
from functools import partial

import numpy as np
import pytest
import torch
from support import DEFAULTS, KINDS, OBJECTIVES, default_case, rows, some_data, weights

import wgan
from wgan._training import replay
from wgan._training.monitoring.memory import MemoryMeter
from wgan._training.state import State
from wgan._training.step import Step
from wgan.transport import emd, set_gradients, sinkhorn_divergence, solve_sinkhorn

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("cost", ["sqeuclidean", "euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("loss", [emd, partial(sinkhorn_divergence, epsilon=0.1)])
def test_losses_agree_with_the_cpu(loss, cost):
    inputs, results = [torch.randn(300, 5), torch.randn(200, 5) + 1, torch.rand(300).softmax(0)], []
    for device in ("cpu", "cuda"):
        leaves = [each.to(device).clone().requires_grad_() for each in inputs]
        with torch.autocast(device):
            value = loss(*leaves, cost=cost)
        results.append([value, *torch.autograd.grad(value, leaves)])
    for expected, got in zip(*results, strict=True):
        assert got.is_cuda and (got.cpu() - expected).norm() <= 0.01 * expected.norm()


@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize("options", [{}, {"rho": 5.0}, {"iterations": 20}])
def test_batches_agree_with_float64_on_the_cpu(options, backend):
    inputs, results = [torch.randn(3, 300, 60), torch.randn(3, 201, 60) + 0.2], []
    for like, chosen in ((torch.zeros(()).double(), "torch"), (torch.zeros(()).cuda(), backend)):
        leaves = [each.to(like).requires_grad_() for each in inputs]
        values = sinkhorn_divergence(*leaves, epsilon=7.0, backend=chosen, **options)
        results.append([values, *torch.autograd.grad(values.sum(), leaves)])
    for expected, got in zip(*results, strict=True):
        assert (got.cpu() - expected).norm() <= 0.002 * expected.norm()


@pytest.mark.parametrize(
    ("n", "m", "d", "share"),
    [(1000, 1000, 2, 0.01), (300, 200, 2, 5e-4), (3000, 3000, 1024, 0.01), (500, 17_000, 3, 0.05)],
)
def test_the_kernels_are_exact_and_repeat_bit_for_bit(n, m, d, share):
    inputs = [torch.randn(n, d), torch.randn(m, d), torch.randn(n).softmax(0)]

    def results(dtype, backend):
        leaves = [each.to("cuda", dtype).requires_grad_() for each in inputs]
        tolerance = 1e-6 if dtype == torch.float64 else None
        value = sinkhorn_divergence(
            *leaves, epsilon=2 * d * share, backend=backend, tolerance=tolerance
        )
        return torch.autograd.grad(value, leaves)

    first = results(torch.float32, "triton")
    for got, expected in zip(first, results(torch.float64, "torch"), strict=True):
        assert (got - expected).norm() <= 0.002 * expected.norm()
    for _ in range(10):  # A race would show here.
        assert all(map(torch.equal, first, results(torch.float32, "triton")))


@pytest.mark.parametrize("in_cuda", [False, True])
def test_a_failed_recording_leaves_the_gpu_fit_for_use(fit, monkeypatch, capsys, in_cuda):
    def descend(state, name, descend=State.descend):
        torch.cuda.current_stream().query()  # torch does not see this one coming.
        return descend(state, name)

    if in_cuda:
        monkeypatch.setattr(State, "descend", descend)
    options = ["device=cuda", "train.steps=9", *["objective=emd"] * (not in_cuda)]
    run = fit(None, *options).path
    assert "goes on without" in capsys.readouterr().err
    monkeypatch.setattr(replay, "_WARM_UPDATES", 100)
    assert torch.equal(weights(run), weights(fit(None, *options).path))


def test_a_fixed_count_replays_as_a_cuda_graph():
    x, y = torch.randn(2, 4, 200, 3, device="cuda")

    def gradient():
        leaf = x.detach().requires_grad_()
        values = sinkhorn_divergence(leaf, y, epsilon=0.5, iterations=10)
        return torch.autograd.grad(values.sum(), leaf)[0]

    with torch.cuda.stream(torch.cuda.Stream()):  # Capturing needs a first run on a side stream.
        gradient()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = gradient()
    x.normal_()
    graph.replay()
    torch.testing.assert_close(replayed, gradient())


def test_gradients_arrive_on_each_inputs_device():
    x, y = torch.ones(2, requires_grad=True), torch.ones(2, device="cuda", requires_grad=True)
    set_gradients(torch.tensor(1.0), [x, y], [y.detach(), x.detach()]).backward()
    assert y.grad.is_cuda and not x.grad.is_cuda


def test_sinkhorn_syncs_every_few_iterations_and_memory_readings_never():
    x, y = torch.randn(2, 500, 2, device="cuda")
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning) as caught:
            found = solve_sinkhorn(x, y, epsilon=0.04)
        torch.cuda.set_sync_debug_mode("error")
        MemoryMeter(x.device).read()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert found.iterations >= 16 and len(caught) <= found.iterations / 5 + 10


@pytest.mark.parametrize("kind", DEFAULTS)
def test_a_default_step_never_waits(fit, monkeypatch, kind):
    def strictly(self, progress, step=Step.__call__):
        torch.cuda.set_sync_debug_mode("error" if self.state.step else "default")
        try:
            return step(self, progress)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Step, "__call__", strictly)
    data, options = default_case(kind, labelled=kind == "signals")
    assert len(rows(fit(data, *options, "device=cuda").path)) == 3


@pytest.mark.parametrize("kind", DEFAULTS)
def test_replayed_steps_equal_those_that_are_run(fit, monkeypatch, capsys, kind):
    data, options = default_case(kind)
    options += ["device=cuda", "train.steps=30"]
    replayed = fit(data, *options).path
    assert "goes on without" not in capsys.readouterr().err
    assert [row["step"] for row in rows(replayed)] == [*range(1, 31)]
    last = rows(replayed)[-1]
    assert 0 < last["memory/gpu_allocated_bytes"] < last["memory/gpu_peak_bytes"]
    monkeypatch.setattr(replay, "_WARM_UPDATES", 100)
    assert torch.equal(weights(replayed), weights(fit(data, *options).path))


def test_streaming_is_bounded():
    x, y = torch.randn(2, 20_000, 64, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    sinkhorn_divergence(x.clone().requires_grad_(), y, epsilon=6.4).backward()
    assert torch.cuda.max_memory_allocated() - before < 400e6


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_trains_and_logs_gpu_memory(fit, objective):
    data, options = some_data("images", labelled=True)
    row = rows(
        fit(data, *options, "device=cuda", f"objective={objective}", "train.chunk_size=7").path
    )[-1]
    assert (
        0
        < row["memory/gpu_allocated_bytes"]
        < row["memory/gpu_peak_bytes"]
        <= row["memory/gpu_reserved_bytes"]
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", KINDS)
def test_resume_is_exact_and_a_run_moves_between_devices(fit, kind, precision):
    data, options = some_data(kind, labelled=True)
    options += [
        "device=cuda",
        "train.steps=10",
        "checkpoint.every=5",
        f"train.precision={precision}",
    ]
    options += ["train.augment=[flip,translate,colour,cutout]"] * (kind == "images")
    run = fit(data, *options, "log.pictures=2", "evaluation.count=2").path
    shutil.copytree(run, "copy", ignore=shutil.ignore_patterns("step-000000010.pt"))
    wgan.fit(data, ["run=copy", "resume=true"])
    assert torch.equal(weights(run), weights("copy"))
    on_cpu, on_gpu = (
        wgan.load(run, device=d)._trained.sampler.sample(9, 0).astype(float)
        for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_cpu, on_gpu, atol=1)
    wgan.fit(data, ["run=copy", "resume=true", "device=cpu", "train.steps=12"])
    assert len(rows("copy")) == 12
