"""Metrics for vectors."""

import math

import numpy as np

from wgan.data._base import Array

# The standard deviation of a planar Gaussian cut at 3σ, in σ.
_CUT_SPREAD = math.sqrt(1 - 4.5 / math.expm1(4.5))


def mode_metrics(
    samples: Array, centres: Array, sigma: float, due: Array | None = None
) -> dict[str, float]:
    """A Gaussian in the plane is found if it has at least half its due of samples within 3σ."""
    offsets = samples[:, None] - centres
    closest = np.linalg.norm(offsets, axis=2).argmin(1)
    offsets = offsets[np.arange(len(samples)), closest]
    inside = np.linalg.norm(offsets, axis=1) <= 3 * sigma
    shares = np.bincount(closest[inside], minlength=len(centres)) / len(samples)
    relative = shares / (1 / len(centres) if due is None else due)
    metrics = {
        "modes_found": float((relative >= 0.5).sum()),
        "smallest_mode": float(relative.min()),
        "within_3_sigma": float(inside.mean()),
    }
    if inside.any():
        metrics["spread"] = float(np.sqrt(np.mean(offsets[inside] ** 2)) / (sigma * _CUT_SPREAD))
    return metrics
