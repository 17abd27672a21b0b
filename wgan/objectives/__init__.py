"""Training objectives. Subclass `Objective` to add your own; see docs/extending.md."""

from wgan.objectives._base import Batch, GradientPenalty, Loss, Objective
from wgan.objectives._critic_drift import CriticDrift
from wgan.objectives._drift import Drift
from wgan.objectives._emd import CriticEmd, Emd
from wgan.objectives._ot_gan import OtGan
from wgan.objectives._sinkhorn import CriticSinkhorn, Sinkhorn
from wgan.objectives._wgan import WganClip, WganGp
from wgan.objectives._wgan_qc import WganQc

__all__ = [
    "Batch",
    "CriticDrift",
    "CriticEmd",
    "CriticSinkhorn",
    "Drift",
    "Emd",
    "GradientPenalty",
    "Loss",
    "Objective",
    "OtGan",
    "Sinkhorn",
    "WganClip",
    "WganGp",
    "WganQc",
]
