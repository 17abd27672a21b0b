"""Training objectives, and what they are made of. See docs/extending.md for your own."""

from wgan.objectives._base import LearnedCost, Objective, TransportObjective
from wgan.objectives._batch import Batch, Cloud
from wgan.objectives._critic_drift import CriticDrift
from wgan.objectives._estimators import divergence, drift, drift_within_batch, energy
from wgan.objectives._loss import GradientPenalty, Loss, scaled
from wgan.objectives._on_features import CriticEmd, CriticSinkhorn, OtGan
from wgan.objectives._on_samples import Drift, Emd, Sinkhorn
from wgan.objectives._transport import Transport
from wgan.objectives._wgan import WganClip, WganGp, WganQc

__all__ = [
    "Batch",
    "Cloud",
    "CriticDrift",
    "CriticEmd",
    "CriticSinkhorn",
    "Drift",
    "Emd",
    "GradientPenalty",
    "LearnedCost",
    "Loss",
    "Objective",
    "OtGan",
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
