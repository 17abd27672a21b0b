"""Run under torchrun: what the processes exchange, and how they fail."""

import atexit
import contextlib
import weakref

import pytest
import torch

import wgan
from wgan._runtime.processes import Processes
from wgan.objectives import Batch, Loss, Transport, solve_together


def check_exchanges(processes):
    for total in (4, 50, 7):
        whole = [torch.randn(total), torch.randn(total, 2, 3)]
        gathered = processes.gather([each[processes.share(total)] for each in whole], total)
        torch.testing.assert_close(gathered, whole, rtol=0, atol=0)
    parts = torch.randn(processes.size, 5, 2, 2, 2)
    mine = parts[processes.rank].to(memory_format=torch.channels_last)
    sums = processes.add_up([mine, mine if processes.rank == 1 else None, None], like=[mine] * 3)
    torch.testing.assert_close(sums[:2], [parts.sum(0), parts[1]])
    assert sums[2] is None and sums[0].stride() == mine.stride()
    assert torch.equal(sums[0], processes.from_leader(sums[0].clone))


def check_turns(processes):
    leaves = torch.randn(2, 9, 3, requires_grad=True), torch.ones(9, requires_grad=True)
    x, y = Batch(leaves[0][0]).cloud(), Batch(leaves[0][1], weights=leaves[1]).cloud()
    exact = Transport(y, x.detach(), "euclidean")
    terms = [(1, Transport(x, y, epsilon=0.5)), (-2, Transport(y, y, "cosine", 1)), (3, exact)]
    terms += [(1, exact), (2, leaves[0].square().sum())]

    def outcome(processes):
        (value,), statistics = solve_together([Loss(terms)], processes)
        own = torch.autograd.grad(value, leaves, retain_graph=True, allow_unused=True)
        statistics = {name: float(number) for name, number in statistics.items()}
        return value, statistics, processes.add_up(own, like=leaves)

    torch.testing.assert_close(outcome(processes), outcome(Processes()), rtol=1e-5, atol=1e-5)


def check_failures(processes):
    exchanges = [
        lambda: None,
        lambda: processes.gather([torch.ones(2)], 2 * processes.size),
        lambda: processes.add_up([torch.ones(2)], like=[torch.ones(2)]),
        lambda: processes.from_leader(list),
    ]
    for failing in range(processes.size):
        for exchange in exchanges:
            with pytest.raises(ValueError, match="only here"), contextlib.ExitStack() as stack:
                stack.enter_context(processes.together())
                stack.enter_context(processes.together())
                if processes.rank == failing:
                    raise ValueError("only here")
                exchange()
            assert processes.largest(processes.rank) == [processes.size - 1]


def check_fit(processes):
    options = ["generator=mlp", "train.steps=5", "log.gallery=false", "device=cpu", "run=fitted"]
    run = wgan.fit(None, options)
    assert run.step == 5 and (run.sample(9) == processes.from_leader(lambda: run.sample(9))).all()
    with pytest.raises(wgan.WganError, match="already holds a run"):
        wgan.fit(None, options)


@atexit.register  # Before joining, so that it runs after the group is destroyed.
def check_that_the_group_is_freed():
    """Its threads end only then, and one that is left can abort the process as Python exits."""
    assert group() is None
    print("freed")


torch.manual_seed(0)
Processes.join()
group = weakref.ref(torch.distributed.group.WORLD)
for check in (check_exchanges, check_turns, check_failures, check_fit):
    check(Processes.join())
print("checked")
