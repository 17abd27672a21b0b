"""A generator with a learned mixture prior, which need not bridge separate modes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgan._runtime import Count, WganError
from wgan._statistics.gaussians import k_means, without_small_clusters
from wgan.data import Condition, Spec
from wgan.models._base import Generator, choose, require_kind

_POINTS_PER_COMPONENT = 30  # With fewer, a component would memorise its points.
_ABSENT = -1e4  # The logit of a component that is not in use.


class MixtureGenerator(Generator):
    """Picks a component, and warps its Gaussian by a network that all components share.

    Components start on k-means clusters of the data and move in units of their own size, so one
    learning rate suits tight and wide modes. Their weights learn from the transport potentials.

    Args:
        spec: What the network needs to know about the data.
        components: At most so many, shared among the classes.
        width: That of the network.
    """

    centres: Tensor
    scales: Tensor
    _is_fitted_to_data = True

    def __init__(self, spec: Spec, components: Count = 128, width: Count = 64) -> None:
        super().__init__()
        require_kind(spec, "points", "generator=mixture")
        if spec.condition_size:
            raise WganError("generator=mixture cannot follow data.condition. Use generator=warp.")
        (dimensions,), classes = spec.shape, max(1, len(spec.classes))
        self.noise_size = 1 + dimensions
        self.components = max(components // classes, min(components, 16))
        count = classes * self.components
        self.register_buffer("centres", torch.zeros(count, dimensions))
        self.register_buffer("scales", torch.ones(count, dimensions))
        self.logits = nn.Parameter(torch.zeros(classes, self.components))
        self.affine = nn.Parameter(torch.zeros(count, 2 * dimensions))
        self.codes = nn.Embedding(count, width)
        self.first, last = nn.Linear(dimensions, width), nn.Linear(width, dimensions, bias=False)
        self.warp = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), last)
        nn.init.zeros_(last.weight)

    @torch.no_grad()
    def initialise(self, samples: Tensor, labels: Tensor | None) -> None:
        self.logits.fill_(_ABSENT)
        self.affine.zero_()
        members = Condition.of(labels).members
        for label, logits in enumerate(self.logits):
            points = samples[members.get(label, slice(None))]
            count = max(1, min(self.components, len(points) // _POINTS_PER_COMPONENT))
            clusters = without_small_clusters(points, k_means(points, count))
            for index in clusters.unique().tolist():
                cluster, slot = points[clusters == index], label * self.components + index
                spread = cluster.std(0) if len(cluster) > 2 else 0.1 * samples.std(0, correction=0)
                self.centres[slot], self.scales[slot] = cluster.mean(0), spread
                logits[index] = torch.tensor(len(cluster) / len(points)).log()

    def _pick(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        group = Condition.of(labels).group
        return group * self.components + choose(self.logits.detach().softmax(1)[group], noise[:, 0])

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        slots, local = self._pick(noise, labels), noise[:, 1:]
        shift, stretch = functional.embedding(slots, self.affine).chunk(2, 1)
        warp: Tensor = self.warp(self.first(local) + self.codes(slots))
        return self.centres[slots] + self.scales[slots] * (shift + stretch.exp() * local + warp)

    def log_prior(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        table = self.logits.log_softmax(1).reshape(-1, 1)
        return functional.embedding(self._pick(noise, labels), table)[:, 0]
