"""How well ensembles foretell their outcomes, summed up over blocks of inputs."""

import numpy as np
import torch
from torch import Tensor

from wgan._runtime.randomness import stream
from wgan.data import Array

RANK_BINS = 10


def crps(misses: Tensor) -> Tensor:
    """At each place, from (members, places) errors that are sorted along the members.

    It is corrected for the ensemble's size (Ferro 2014).
    """
    count = len(misses)
    ranks = torch.arange(1 - count, count, 2, dtype=misses.dtype, device=misses.device)
    return misses.abs().mean(0) - ranks @ misses / max(1, count * (count - 1))


class Skill:
    """For each channel, over the places that had to be foretold."""

    def __init__(self, channels: int) -> None:
        self.counts, self.crps, self.squares, self.variances = np.zeros((4, channels))
        self.ranks, self.rng = np.zeros(RANK_BINS), stream(0, "ranks")

    def add(self, members: Array, truth: Array, scored: Array) -> None:
        """`members` is (members, *shape); the others have that shape, with the channels last."""
        count, channel = len(members), np.nonzero(scored)[-1]
        misses = np.sort(members[:, scored].astype(np.float64) - truth[scored], 0)
        # Corrected for the ensemble's size (Fortin and others 2014).
        variances = misses.var(0) * (count + 1) / max(1, count - 1)
        scores = crps(torch.from_numpy(misses)).numpy()
        sums = np.ones(len(channel)), scores, misses.mean(0) ** 2, variances
        totals = self.counts, self.crps, self.squares, self.variances
        for total, values in zip(totals, sums, strict=True):
            total += np.bincount(channel, values, len(total))
        # Among equal values, as in a dry place, the truth takes a rank at random.
        equal = np.abs(misses) <= 1e-6 * np.abs(truth[scored])
        below = ((misses < 0) & ~equal).sum(0) + self.rng.random(len(channel)) * (equal.sum(0) + 1)
        self.ranks += np.histogram(below / (count + 1), RANK_BINS, (0, 1))[0]

    @property
    def rank_histogram(self) -> list[float]:
        return list(map(float, self.ranks / max(1, self.ranks.sum())))

    def figures(self, names: list[str], spreads: Array) -> dict[str, float]:
        """Several channels count alike, each in units of its own spread."""
        units = np.where(spreads > 0, spreads, 1) if len(names) > 1 else np.ones(1)
        total, squares = max(1, self.counts.sum()), (self.squares / units**2).sum()
        found = {
            "crps": (self.crps / units).sum() / total,
            "mean_error": (squares / total) ** 0.5,
            "spread_over_error": ((self.variances / units**2).sum() / (squares or 1)) ** 0.5,
            "coverage_80": sum(self.rank_histogram[1:-1]),
        }
        each = self.crps / self.counts.clip(min=1)
        by_name = zip(names, each, strict=True) if len(names) > 1 else ()
        found |= {f"crps/{name}": value for name, value in by_name}
        return {name: float(value) for name, value in found.items()}
