import shutil
from functools import partial

import numpy as np
import pytest
import torch
from support import KINDS, OBJECTIVES, grains, impacts, maps, rows, some_data, walks, weights

import wgan
from wgan._training import replay
from wgan._training.monitoring.memory import MemoryMeter
from wgan._training.step import Step
from wgan.transport import emd, set_gradients, sinkhorn_divergence, solve_sinkhorn

pytestmark = pytest.mark.gpu
SECTION = ["data=fields", "data.window=16"]
MORE_KINDS = {
    "texture": (grains((80, 80)), SECTION),
    "volume": (grains((80, 80)), [*SECTION, "data.volume=true", "train.batch_size=2"]),
    "sound": (impacts(), ["data=signals", "data.window=128"]),
    "given": ((maps(), maps()[:, :, ::2]), ["data=fields", "data.given=true"]),
    "gaps": (maps(), ["data=fields", "data.gaps=true"]),
    "past": (walks(1, 300)[0], ["data=signals", "data.window=6", "data.past=12"]),
}


def without_exact_transport(kind, labelled):
    data, options = MORE_KINDS.get(kind) or some_data(kind, labelled)
    return data, [*options, *["objective.terms.flow.group=1"] * (kind == "points")]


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
    inputs, results = [torch.randn(3, 300, 70), torch.randn(3, 201, 70) + 0.2], []
    for like, chosen in ((torch.zeros(()).double(), "torch"), (torch.zeros(()).cuda(), backend)):
        leaves = [each.to(like).requires_grad_() for each in inputs]
        values = sinkhorn_divergence(*leaves, epsilon=7.0, backend=chosen, **options)
        results.append([values, *torch.autograd.grad(values.sum(), leaves)])
    for expected, got in zip(*results, strict=True):
        assert (got.cpu() - expected).norm() <= 0.003 * expected.norm()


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
    assert found.iterations >= 30 and len(caught) <= found.iterations / 5 + 10


@pytest.mark.parametrize("kind", [*KINDS, *MORE_KINDS])
def test_a_default_step_never_waits(fit, monkeypatch, kind):
    def strictly(self, progress, step=Step.__call__):
        torch.cuda.set_sync_debug_mode("error" if self.state.step else "default")
        try:
            return step(self, progress)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Step, "__call__", strictly)
    data, options = without_exact_transport(kind, labelled=kind == "signals")
    assert len(rows(fit(data, *options, "device=cuda").path)) == 3


@pytest.mark.parametrize("kind", [*KINDS, *MORE_KINDS])
def test_replayed_steps_equal_those_that_are_run(fit, monkeypatch, kind):
    data, options = without_exact_transport(kind, labelled=True)
    options += ["device=cuda", "train.cuda_graph=true", "train.steps=9"]
    replayed = fit(data, *options).path
    assert all(row["memory/gpu_allocated_bytes"] for row in rows(replayed))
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
        "train.steps=6",
        "checkpoint.every=3",
        f"train.precision={precision}",
    ]
    options += ["train.augment=[flip,translate,colour,cutout]"] * (kind == "images")
    run = fit(data, *options, "log.pictures=2", "evaluation.count=2").path
    shutil.copytree(run, "copy", ignore=shutil.ignore_patterns("step-000000006.pt"))
    wgan.fit(data, ["run=copy", "resume=true"])
    assert torch.equal(weights(run), weights("copy"))
    on_cpu, on_gpu = (
        wgan.load(run, device=d)._trained.sampler.sample(9, 0).astype(float)
        for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_cpu, on_gpu, atol=1)
    wgan.fit(data, ["run=copy", "resume=true", "device=cpu", "train.steps=8"])
    assert len(rows("copy")) == 8
