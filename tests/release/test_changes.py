import ot
import pytest
import torch

from wgan._runs.legacy.components import change_distance


def signals(count, length=9):
    return torch.randn(2, count, 2, length, dtype=torch.float64).cumsum(3)


def test_it_is_the_exact_cost_in_each_channel_and_quarter():
    real, fake = signals(12)
    expected = 0.0
    for lag in (1, 2):
        for sides in zip(real.unbind(1), fake.unbind(1), strict=True):
            ranked = (each[each.mean(1).argsort()] for each in sides)
            x, y = ((each[:, lag:] - each[:, :-lag]).reshape(4, -1, 1) for each in ranked)
            cost = sum(ot.emd2([], [], ot.dist(*pair).numpy()) for pair in zip(x, y, strict=True))
            expected += cost / 4 / torch.cat([x, y]).square().mean().item() / 2
    assert change_distance(real, fake).item() == pytest.approx(expected)


@pytest.mark.parametrize("size", [0.5, 2.0])
def test_it_restores_the_size_of_the_changes(size):
    real, fake = signals(512)
    factor = torch.tensor(size, requires_grad=True)
    change_distance(real, factor * fake).backward()
    assert factor.grad.sign() == (1 if size > 1 else -1)


@pytest.mark.parametrize(("count", "length"), [(1, 2), (3, 3), (7, 2)])
def test_it_is_bounded_on_small_batches_that_never_change(count, length):
    fake = signals(count, length)[0]
    assert change_distance(torch.ones_like(fake), fake).item() == pytest.approx(2 * (length - 1))
