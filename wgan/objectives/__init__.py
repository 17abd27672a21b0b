"""The terms that a loss is made of, and the parts for writing your own."""

from wgan.objectives._base import LearnedCost, Objective, TransportObjective
from wgan.objectives._batch import Batch, Cloud
from wgan.objectives._columns import Changes, Marginals
from wgan.objectives._energy import EnergyScore
from wgan.objectives._estimators import divergence, drift, drift_within_batch, energy
from wgan.objectives._flow import CoupledFlow, OnePass
from wgan.objectives._likelihood import Likelihood
from wgan.objectives._loss import GradientPenalty, Loss, scaled
from wgan.objectives._on_features import (
    CriticEmd,
    CriticSinkhorn,
    FeatureDivergence,
    HiddenDrift,
    OtGan,
)
from wgan.objectives._on_places import PlaceDrift, PlaceScore
from wgan.objectives._on_samples import Drift, Emd, Sinkhorn
from wgan.objectives._transport import Transport
from wgan.objectives._wgan import ScoreGap, WganClip, WganGp, WganQc

__all__ = [
    "Batch",
    "Changes",
    "Cloud",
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
    "Marginals",
    "Objective",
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
