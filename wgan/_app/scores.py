"""How real a critic finds samples."""

import torch
from torch import Tensor

from wgan._app.trained import Trained
from wgan._runtime import randomness
from wgan._runtime.errors import WganError
from wgan.data._base import Array
from wgan.data._condition import Condition
from wgan.models import Verdict

_COMPARED = 2000


@torch.no_grad()
def scores(run: Trained, values: Array, condition: Condition) -> Tensor:
    """Its score; or, if only its features were trained, their place from generated to real."""
    if (found := run.critic()) is None:
        raise WganError(
            "This run trained no critic. Train one with, for instance, objective=wgan_gp, or with "
            "the default objective and objective.score_weight=1."
        )
    critic, role = found

    def verdict(values: Array, condition: Condition) -> Verdict:
        size, parts = run.sampler.block_size, []
        for rows in (slice(start, start + size) for start in range(0, len(values), size)):
            parts.append(critic(run.kind.codec.encode(values[rows]), condition[rows].labels)[:2])
        score, features = map(torch.cat, zip(*parts, strict=True))
        return Verdict(score, torch.nn.functional.normalize(features))

    own = verdict(values, condition)
    if role == "score" or run.config["objective"].get("score_weight"):
        return own.score
    train, rows = run.data.train, slice(_COMPARED)
    noise, drawn = run.sampler.draw(_COMPARED, randomness.stream(0, "scores"))
    real = verdict(train.values(rows), train.condition(rows))
    fake = verdict(run.sampler.generate(noise, drawn), drawn)
    return own.features @ (real.features.mean(0) - fake.features.mean(0))
