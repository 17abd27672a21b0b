"""The terms that a loss is made of, and the parts for writing your own."""

from wgan.objectives._base import ChunkSum, LearnedCost, Objective, Phase, TransportObjective
from wgan.objectives._batch import Batch, Cloud
from wgan.objectives._borders import Borders
from wgan.objectives._columns import Changes, Marginals
from wgan.objectives._energy import EnergyScore
from wgan.objectives._estimators import divergence, drift, drift_within_batch, energy
from wgan.objectives._loss import (
    GradientPenalty,
    Loss,
    gradients_of,
    scaled,
    solve_together,
    weighted_sum,
)
from wgan.objectives._octaves import Octaves
from wgan.objectives._on_features import (
    CriticEmd,
    CriticSinkhorn,
    FeatureDivergence,
    HiddenDrift,
    OtGan,
)
from wgan.objectives._on_generator import CoupledFlow, HasLikelihood, Likelihood, OnePass
from wgan.objectives._on_maps import ColourDrift, MapDrift, MapScore
from wgan.objectives._on_places import PlaceDrift, PlaceScore
from wgan.objectives._on_samples import Drift, Emd, Sinkhorn
from wgan.objectives._transport import Statistics, Transport, require_room
from wgan.objectives._weighted_sum import Part, Term, WeightedSum
from wgan.objectives._wgan import ScoreGap, WganClip, WganGp, WganQc

# Only these names are public. The others are for the rest of the package.
__all__ = [
    "Batch",
    "Borders",
    "Changes",
    "Cloud",
    "ColourDrift",
    "CoupledFlow",
    "CriticEmd",
    "CriticSinkhorn",
    "Drift",
    "Emd",
    "EnergyScore",
    "FeatureDivergence",
    "GradientPenalty",
    "HiddenDrift",
    "LearnedCost",
    "Likelihood",
    "Loss",
    "MapDrift",
    "MapScore",
    "Marginals",
    "Objective",
    "Octaves",
    "OnePass",
    "OtGan",
    "PlaceDrift",
    "PlaceScore",
    "ScoreGap",
    "Sinkhorn",
    "Transport",
    "TransportObjective",
    "WganClip",
    "WganGp",
    "WganQc",
    "divergence",
    "drift",
    "drift_within_batch",
    "energy",
    "scaled",
]
