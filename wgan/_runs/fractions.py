"""Chosen fractions of a material's phases, from a generator that learned others."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from wgan._runs.sampler import Sampler
from wgan._runtime import WganError
from wgan.data import Array, GridSpec
from wgan.data._grids.phases import PhaseCodec

_FARTHEST = 0.15  # From the data's. Borders only move, so beyond this they swallow whole grains.
_PILOT_PLACES, _SWEEPS = 2**21, 25


def checked_fractions(sampler: Sampler, fractions: object) -> tuple[float, ...]:
    codec = sampler.codec
    if not isinstance(codec, PhaseCodec):
        raise WganError("fractions= is for data with phases, and this run has none. Leave it out.")
    usual, names = _usual_fractions(sampler, codec), ", ".join(codec.phase_names())
    try:
        wanted = np.array(fractions, float)
    except (TypeError, ValueError):
        wanted = np.zeros(0)
    if wanted.shape != usual.shape or not ((wanted >= 0).all() and 0 < wanted.sum() < np.inf):
        raise WganError(
            f"fractions={fractions} is no list of shares for the phases {names}. The run's own "
            f"are {_spelled(usual)}."
        )
    shares = wanted / wanted.sum()
    farthest = np.abs(shares - usual).max()
    nearest = _spelled(usual + (shares - usual) * min(1, 0.99 * _FARTHEST / (farthest + 1e-9)))
    if abs(wanted.sum() - 1) > 2e-3:
        raise WganError(f"The fractions add up to {wanted.sum():g}, not to 1. Give {nearest}.")
    if farthest > _FARTHEST:
        raise WganError(
            f"These fractions are over {_FARTHEST} from the run's own {_spelled(usual)}, where "
            f"the structure no longer holds. The nearest that work are {nearest}."
        )
    return tuple(shares.tolist())


def _usual_fractions(sampler: Sampler, codec: PhaseCodec) -> Array:
    # A window holds only a few grains, so ten of them can be five points off.
    count = int(np.clip(_PILOT_PLACES // np.prod(cast(GridSpec, sampler.spec).window), 2, 128))
    phases = codec.phases_of(sampler.sample(count))
    return np.asarray(np.bincount(phases.ravel(), minlength=len(codec.palette)) / phases.size)


def _spelled(shares: Array) -> str:
    rounded = shares.round(3)
    rounded[rounded.argmax()] += 1 - rounded.sum()
    return f"fractions=[{','.join(f'{share:g}' for share in rounded.round(3))}]"


def favours_for(logits: Tensor, shares: Sequence[float]) -> Tensor:
    """What to add to each column of (places, phases) `logits`, so that it wins in its share."""
    favours = torch.tensor([0.0 if share else -1e4 for share in shares])
    present = [phase for phase, share in enumerate(shares) if share]
    for phase in present * _SWEEPS if len(present) > 1 else ():
        rivals = (logits + favours).index_fill_(1, torch.tensor(phase), -torch.inf).amax(1)
        rank = max(1, round(shares[phase] * len(logits)))
        favours[phase] = (rivals - logits[:, phase]).kthvalue(rank).values
    return favours
