"""The contract between networks and the training loop. Constructors take the `Spec` first."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from wgan._runtime import WganError
from wgan.data import Condition, Spec


class Source(NamedTuple):
    """What a generator turns into n samples."""

    noise: Tensor  # Standard normal.
    condition: Condition = Condition()
    given: Tensor | None = None  # The inputs of paired data, or the sketches of real images.

    def of_rows(self, rows: slice) -> "Source":
        given = None if self.given is None else self.given[rows]
        return Source(self.noise[rows], self.condition[rows], given)

    def to(self, device: torch.device) -> "Source":
        given = None if self.given is None else self.given.to(device)
        return Source(self.noise.to(device), self.condition.to(device), given)

    def through(self, generator: Callable[..., Tensor]) -> Tensor:
        """The samples. Here the condition is packed into the `labels` that networks take."""
        more = () if self.given is None else (self.given,)
        return generator(self.noise, self.condition.labels, *more)


class Generator(nn.Module):
    """Maps (n, noise_size) standard normal noise and labels to (n, *spec.shape) samples."""

    noise_size: int
    _is_fitted_to_data = False  # Then `initialise` is called again where init= brings other data.

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        raise NotImplementedError

    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        """Called once, before the first step, with some training `samples` and their `labels`."""

    def paired_noise(self, noise: Tensor, samples: Tensor, labels: Tensor | None) -> Tensor:
        """The `noise` for a training step, which may lead near the real `samples` and `labels`."""
        return noise

    def _for_training(self, source: Source, real: Tensor) -> Source:
        """What it draws from in a step whose batch is `real`."""
        return source._replace(noise=self.paired_noise(source.noise, real, source.condition.labels))

    def _whole(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        """A sample as it is given out, where training sees only a part of it."""
        samples: Tensor = self(noise, labels)
        return samples


@runtime_checkable
class HasLearnedPrior(Protocol):
    """A generator that learns how often to make each choice, from the transport potentials."""

    def log_prior(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        """For each row, the log probability of the choice that its noise makes."""


class Verdict(NamedTuple):
    """A critic's view of n samples: `score` (n,), `features` (n, k), and `hidden` (n, k) layers."""

    score: Tensor
    features: Tensor
    hidden: tuple[Tensor, ...] = ()


class Critic(nn.Module):
    """Maps (n, *spec.shape) samples and their labels to a verdict."""

    def forward(self, samples: Tensor, labels: Tensor | None) -> Verdict:
        raise NotImplementedError

    def _calibrate(self, samples: Tensor) -> None:
        """Called once, before the first step, with some training data."""


class LabelShift(nn.Module):
    """Adds a learned vector for each class, and for each condition; else it does nothing."""

    def __init__(self, spec: Spec, width: int, scale: float = 1.0) -> None:
        super().__init__()
        self.shifts = nn.Embedding(len(spec.classes), width) if spec.classes else None
        self.embed, self.scale = vector_embedding(spec, width), scale

    def forward(self, hidden: Tensor, labels: Tensor | None) -> Tensor:
        condition = Condition.of(labels)
        if self.shifts is not None:
            hidden = hidden + self.scale * self.shifts(condition.classes)
        return hidden if self.embed is None else hidden + self.scale * self.embed(condition.vectors)


def vector_embedding(spec: Spec, width: int) -> nn.Sequential | None:
    if not spec.condition_size:
        return None
    first, second = nn.Linear(spec.condition_size, 64), nn.Linear(64, width)
    nn.init.normal_(second.weight, std=0.3)  # About as large as a class's embedding.
    return nn.Sequential(first, nn.SiLU(), second)


def unit_norm(width: int, normalise: bool) -> nn.Module:
    """What goes before an activation, so that a layer's units cannot all fall silent.

    Where gradients are mostly noise, silence lowers the loss, and Muon's steps do not shrink as it
    comes. A silent layer never learns again. A learned shift would let it drift there once more.
    """
    return nn.LayerNorm(width, elementwise_affine=False) if normalise else nn.Identity()


class Head(nn.Module):
    """A critic's last layers, from its hidden layers to a verdict."""

    def __init__(self, spec: Spec, inputs: int, features: int) -> None:
        super().__init__()
        self.features, self.score = nn.Linear(inputs, features), nn.Linear(features, 1)
        self.shift = LabelShift(spec, features, 0.3)
        self.class_scores = nn.Linear(features, len(spec.classes)) if spec.classes else None
        self.direction = vector_embedding(spec, features)

    def forward(self, hidden: list[Tensor], labels: Tensor | None) -> Verdict:
        features = nn.functional.leaky_relu(self.shift(self.features(hidden[-1]), labels), 0.2)
        score, condition = self.score(features), Condition.of(labels)
        if self.class_scores is not None and condition.classes is not None:
            score = score + self.class_scores(features).gather(1, condition.classes[:, None])
        if self.direction is not None:  # Miyato and Koyama's projection (2018).
            along = (features * self.direction(condition.vectors)).sum(1, keepdim=True)
            score = score + along / features.shape[1] ** 0.5
        return Verdict(score[:, 0], features, tuple(hidden[-2:]))


def require_kind(spec: Spec, kinds: str, network: str) -> None:
    """`kinds` names one kind, or several, as in "signals and fields"."""
    if spec.kind not in kinds.split(" and "):
        raise WganError(f"{network} is for {kinds}, not {spec.kind}. Leave it out, or choose mlp.")


def as_uniform(normal: Tensor) -> Tensor:
    return (1 + torch.erf(normal / 2**0.5)) / 2


def choose(probabilities: Tensor, noise: Tensor) -> Tensor:
    """Draw an index from each row of probabilities, using one standard normal number for each."""
    uniform = as_uniform(noise.float())
    edges = probabilities.float().cumsum(-1)
    return (edges < uniform.clamp(1e-7, 1 - 1e-6)[:, None] * edges[..., -1:]).sum(-1)
