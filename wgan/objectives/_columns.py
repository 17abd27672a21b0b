"""Comparing a few columns at a time. A batch resolves far finer detail there than in all."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from wgan._runtime import WganError
from wgan.data import Condition, Spec
from wgan.objectives._base import Objective
from wgan.objectives._batch import Batch, Cloud
from wgan.objectives._loss import Loss

_RIDGE = 1e-4  # Added to the variances, so that a constant column can be whitened too.
_FAINTEST_CHANGE = 0.005  # A batch may have none at all, as in a channel of states.


class Marginals(Objective):
    """E|x − y| − ½ E|x − x′| − ½ E|y − y′| in each column or place alone, on average.

    This energy distance is the Sinkhorn divergence for an infinite ε, and is found by sorting.
    Unlike an exact plan it has no bias, and pulls no harder across a wide gap.
    """

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        return Loss(column_distance(real.cloud(), fake.cloud()))


class Changes(Objective):
    """`Marginals` of a signal's changes from step to step, and of their changes in turn.

    Large ones count by their logarithm, so a quiet stretch's faint noise counts beside an impact.
    """

    def prepare(self, spec: Spec) -> None:
        if spec.kind != "signals":
            raise WganError("The term Changes is for data=signals. Leave it out.")

    def generator_loss(self, real: Batch, fake: Batch) -> Loss:
        x, y, distances = real.samples.detach(), fake.samples, []
        for _ in range(min(2, x.shape[2] - 1)):
            x, y = x.diff(), y.diff()
            unit = (x.abs().mean((0, 2), keepdim=True) / 2).clamp(min=_FAINTEST_CHANGE)
            seen, made = (torch.asinh(changes / unit) / 2 for changes in (x, y))
            distances.append(column_distance(real.cloud(seen), fake.cloud(made)))
        return Loss(torch.stack(distances).mean())


def column_distance(real: Cloud, fake: Cloud) -> Tensor:
    count = len(real.points)
    values = torch.cat([real.points.detach(), fake.points]).T
    values = values + values**3 / 6  # Tails hold few points, and would otherwise be learned last.
    order = Condition.joined([real.condition] * 2).order(values.detach())
    values, real_marks = values.gather(1, order), (order < count).float()
    # Transport stays inside a group, which has the same size on both sides.
    earlier, size = (
        counts.float().repeat(2)[order] for counts in real.condition.group_places(real.points)
    )
    is_new = (values[:, 1:] != values[:, :-1]) | (earlier[:, 1:] != earlier[:, :-1])
    ties = functional.pad(is_new.cumsum(1), (1, 0))
    reals_below, fakes_below = (_below(marks, ties) for marks in (real_marks, 1 - real_marks))
    own = fakes_below.lerp(reals_below, real_marks) - 0.5 - earlier
    other = reals_below.lerp(fakes_below, real_marks) - earlier
    gradients = 2 * (other / size - own / (size - 1).clamp(min=1))
    return (gradients * values).sum(1).mean() / count


def _below(marks: Tensor, ties: Tensor) -> Tensor:
    """How many marks lie below each entry of sorted rows; `ties` numbers the runs of equal values.

    An equal one counts half. Otherwise all the dry places of a field would be pushed one way.
    """
    held = torch.zeros_like(marks).scatter_add_(1, ties, marks)
    return (held.cumsum(1) - held / 2).gather(1, ties)


def whitened_subsets(real: Cloud, fake: Cloud, count: int, size: int) -> tuple[Cloud, Cloud]:
    """Both clouds in `count` random sets of `size` columns, in which `real` is uncorrelated."""
    width, device = real.points.shape[1], real.points.device
    count = count if size < width else 1
    columns = torch.rand(count, width, device=device).argsort(1)[:, :size]
    x, y = (cloud.points.T[columns] for cloud in (real, fake))  # (count, size, n)
    mean = x.detach().mean(2, keepdim=True)
    x, y = x.detach() - mean, y - mean
    covariances = x @ x.mT / x.shape[2]
    covariances.diagonal(dim1=1, dim2=2).mul_(1 + _RIDGE).add_(_RIDGE)
    roots = torch.linalg.cholesky_ex(covariances).L
    x, y = (torch.linalg.solve_triangular(roots, side, upper=False).mT for side in (x, y))
    return replace(real, points=x), replace(fake, points=y)
