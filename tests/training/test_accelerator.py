"""The path that a step takes on a GPU, as far as a CPU can check it."""

import importlib.util
import runpy

import pytest
import torch
from support import KINDS, ROOT, pictures, require, rows, some_data, weights

from wgan._runtime.processes import Processes
from wgan._training import batches
from wgan.data import from_images
from wgan.objectives import Batch, Transport
from wgan.objectives._transport import solve_all
from wgan.transport import solve_sinkhorn


@pytest.fixture
def counter(monkeypatch):
    require(importlib.util.find_spec("triton") is not None, "Triton")
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return runpy.run_path(str(ROOT / "scripts/count_launches.py"))


def test_no_default_step_waits_and_sinkhorn_launches_at_most_once_an_iteration(counter):
    with counter["defaults"]() as cases:
        found = {name: counter["count"](options) for name, options in cases.items()}
    assert not {name: each.waits for name, each in found.items() if each.waits}
    assert found["The ring"].sinkhorn == {(4, 256, 256): 8}
    assert found["A texture, 32×32"].sinkhorn == {(8, 256, 256): 20, (4, 32, 32): 2}
    assert all(count <= 20 for each in found.values() for count in each.sinkhorn.values())
    assert 300 < found["Grey images, 28×28"].launches.total() <= 600
    # Each place of four maps and the class token, and 17 for the colours; each to both sides.
    assert found["Colour images, 32×32"].sinkhorn == {(2 * (4 * 36 + 1 + 17), 256, 256): 2}


@pytest.mark.parametrize("objective", ["emd", "critic_emd"])
def test_an_exact_objective_waits_once(counter, objective):
    assert counter["count"]([f"objective={objective}"]).waits == 1


@pytest.mark.parametrize(
    "wait",
    [
        float,
        bool,
        torch.Tensor.tolist,
        torch.Tensor.cpu,
        lambda x: torch.ones(2).to(x.device),
        lambda x: torch.linalg.cholesky(x),
    ],
)
def test_the_counter_sees_a_wait(counter, wait):
    x = torch.ones(1, 1, device="meta")
    with counter["Counting"]() as counting:
        wait((x + 1).T)
    assert counting.waits == 1 and counting.launches["add"] == 1 and "t" not in counting.launches


@pytest.mark.parametrize("epsilon", [0.0, 0.5])
def test_problems_of_different_widths_together_give_what_each_gives_alone(epsilon):
    side = Batch(torch.zeros(12), torch.arange(12) % 2)
    points = [torch.randn(12, width, requires_grad=True) for width in (3, 3, 20, 20)]
    w, x, y, z = map(side.cloud, points)
    problems = [
        Transport(w, x, epsilon=epsilon),
        Transport(y, z.detach(), epsilon=epsilon, scale=torch.tensor(9.0)),
        Transport(z, z.detach(), epsilon=epsilon, scale=9.0, leave_one_out=True),
    ]
    results = []
    for groups in ([problems], [[each] for each in problems]):
        found = {k: v for group in groups for k, v in solve_all(group, Processes(), 20)[0].items()}
        values = torch.stack([found[each] for each in problems])
        results.append([values, *torch.autograd.grad(values @ torch.tensor([1.0, 2, 3]), points)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("primal", [False, True])
def test_a_long_count_reaches_the_optimum_where_the_scalings_would_overflow(primal):
    x, y = torch.randn(2, 30, 2, dtype=torch.float64)
    x[:5] += 4
    y[:20] += 4
    truth = solve_sinkhorn(x, y, epsilon=0.1)
    assert truth.f.max() - truth.f.min() > 200 * 0.1
    expected = (truth.plan * torch.cdist(x, y).square()).sum() if primal else truth.value
    problem = Transport(
        *(Batch(each.float()).cloud() for each in (x, y)), epsilon=0.1, primal=primal
    )
    values, statistics = solve_all([problem], Processes(), 3000)
    assert float(values[problem]) == pytest.approx(float(expected), rel=1e-3)
    assert (
        statistics["solver/residual"]
        < 1e-3
        < solve_all([problem], Processes(), 5)[1]["solver/residual"]
    )


def test_too_few_iterations_are_logged_and_pointed_out(fit, capsys):
    few, many = (
        rows(
            fit(some_data("images")[0], "objective=sinkhorn", "objective.epsilon=0.003", count).path
        )
        for count in ("train.solver_iterations=2", "train.solver_iterations=500")
    )
    assert few[0]["solver/iterations"] == 2 and few[0]["solver/residual"] > 0.1
    assert many[0]["solver/residual"] < 0.01
    assert capsys.readouterr().err.count("train.solver_iterations") == 1


@pytest.mark.parametrize("kind", KINDS)
def test_data_that_stays_on_the_device_trains_the_same_weights(fit, monkeypatch, kind):
    data, options = some_data(kind, labelled=True)
    fetched = weights(fit(data, *options).path)
    monkeypatch.setattr(batches, "_resident", lambda split, device: torch.tensor(split.store))
    assert torch.equal(weights(fit(data, *options).path), fetched)


def test_data_stays_on_the_device_as_it_is_stored_and_only_if_it_fits(monkeypatch):
    split, device = from_images(pictures()).train, torch.device("meta")
    assert batches._resident(split, device).dtype == torch.uint8
    monkeypatch.setattr(batches, "free_memory", lambda device: 2 * split.store.nbytes)
    assert batches._resident(split, device) is None
