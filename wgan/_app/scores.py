"""How real a run finds samples."""

import numpy as np
import torch
from torch import Tensor

from wgan._app.trained import Trained
from wgan._runtime import WganError, randomness
from wgan.data import Array, Condition
from wgan.models import Critic, Verdict, WarpGenerator
from wgan.objectives import HasLikelihood

_COMPARED = 2000


def scores(run: Trained, values: Array, condition: Condition) -> Tensor:
    """A model knows nothing beyond the data's range, so there the distance lowers the score."""
    low, high = run.kind.codec.limits()
    inside = values.clip(low, high)
    with np.errstate(invalid="ignore"):
        beyond = np.nan_to_num(np.abs(values - inside) / np.where(high > low, high - low, 1))
    penalty = np.log1p(10 * beyond.reshape(len(values), -1).max(1))
    generator, found = run.sampler.generator, run.critic()
    if found is not None:
        within = _critics_scores(run, *found, inside, condition)
    elif isinstance(generator, WarpGenerator | HasLikelihood):
        within = _typicality(run, generator, inside, condition)
    else:
        raise WganError(
            "This run holds no critic. Train one with, for instance, objective=wgan_gp."
        )
    return within - torch.from_numpy(penalty).float()


@torch.no_grad()
def _typicality(
    run: Trained, generator: WarpGenerator | HasLikelihood, values: Array, condition: Condition
) -> Tensor:
    """The log density for each column: the generator's own, or that of its fitted Gaussians."""
    density = (
        generator.log_likelihood if isinstance(generator, HasLikelihood) else generator._log_density
    )
    parts, device = [], run.sampler.device
    for rows in (slice(start, start + 1024) for start in range(0, len(values), 1024)):
        samples = run.kind.codec.encode(values[rows]).to(device)
        parts.append(density(samples, condition[rows].to(device).labels).cpu())
    return torch.cat(parts) / values.shape[1]


@torch.no_grad()
def _critics_scores(
    run: Trained, critic: Critic, role: str, values: Array, condition: Condition
) -> Tensor:
    """Its score; or, if only its features were trained, their place from generated to real."""

    def verdict(values: Array, condition: Condition) -> Verdict:
        size, parts = run.sampler.block_size, []
        for rows in (slice(start, start + size) for start in range(0, len(values), size)):
            parts.append(critic(run.kind.codec.encode(values[rows]), condition[rows].labels)[:2])
        score, features = map(torch.cat, zip(*parts, strict=True))
        return Verdict(score, torch.nn.functional.normalize(features))

    own = verdict(values, condition)
    if role == "score":
        return own.score
    train, rows = run.data.train, slice(_COMPARED)
    source = run.sampler.draw(_COMPARED, randomness.stream(0, "scores"))
    real = verdict(train.values(rows), train.condition(rows))
    fake = verdict(run.kind.as_data(run.sampler.generate(source)), source.condition)
    return own.features @ (real.features.mean(0) - fake.features.mean(0))
