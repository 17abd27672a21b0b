"""Run under torchrun: what a team exchanges, over shared memory and over gloo."""

import pytest
import torch

from wgan import WganError
from wgan._distributed import Team
from wgan._shared_memory import Region
from wgan.objectives._problems import Problem, shared_by, totals
from wgan.transport._minibatch import Cloud


def check_exchanges(team):
    for total in (4, 50, 7, 2000, 5):  # Uneven shares, and memory that has to grow.
        whole = [torch.randn(total), torch.randn(total, 2, 3)]
        gathered = team.gather([each[team.share(total)] for each in whole], total)
        parts = [torch.randn(team.size, total, 2, 2, 2), torch.randn(team.size)]
        mine = [parts[0][team.rank].to(memory_format=torch.channels_last), parts[1][team.rank]]
        expected = [each.sum(0) for each in parts]
        team.add_up(mine)
        torch.testing.assert_close(gathered, whole, rtol=0, atol=0)
        torch.testing.assert_close(mine, expected)
        assert torch.equal(mine[0], team.from_leader(mine[0].clone))


def check_turns(team):
    points, weights = torch.randn(2, 9, 3, requires_grad=True), torch.ones(9, requires_grad=True)
    x, y = Cloud(points[0]), Cloud(points[1], weights)
    first = [(1.0, Problem(x, y, "sqeuclidean", 0.5, None)), (-2, Problem(y, y, "cosine", 1, None))]
    second = [(3.0, Problem(y, x.detach(), "euclidean", 0, None))] * 2

    def outcome():
        (a, b), statistics = totals(first, second)
        return a, b, statistics, torch.autograd.grad(a * b, (points, weights), retain_graph=True)

    alone = outcome()
    with shared_by(team):
        torch.testing.assert_close(outcome(), alone, rtol=1e-5, atol=1e-5)
        with pytest.raises(FloatingPointError):  # On all, though only one meets the problem.
            totals(first, [(1.0, Problem(Cloud(x.points / 0), y, "sqeuclidean", 1, None))])


torch.manual_seed(0)
near = Team.join()
check_exchanges(near)
check_turns(near)
if Region.create(1) is not None:
    assert near._halves
    with pytest.raises(WganError, match="different sizes"):
        near.add_up([torch.zeros(1 + near.rank)])

if near.rank == 2:  # As on another machine.
    Region.attach = lambda region: None
far = Team.join()
check_exchanges(far)
check_turns(far)
assert far._halves is None
print("checked")
