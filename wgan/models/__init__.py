"""Networks. Subclass `Generator` or `Critic` to add your own; see docs/extending.md."""

from wgan.models._base import Critic, Generator, Verdict
from wgan.models._conv import ConvCritic, ConvGenerator
from wgan.models._forecast import ForecastGenerator
from wgan.models._grid import GridGenerator
from wgan.models._grid_critic import GridCritic
from wgan.models._mixture import MixtureGenerator
from wgan.models._mlp import MlpCritic, MlpGenerator
from wgan.models._pretrained import PretrainedCritic
from wgan.models._residual import ResidualGenerator
from wgan.models._sketch import SketchGenerator
from wgan.models._table import TableGenerator
from wgan.models._texture import TextureGenerator
from wgan.models._unet import UNetGenerator
from wgan.models._warp import WarpGenerator

__all__ = [
    "ConvCritic",
    "ConvGenerator",
    "Critic",
    "ForecastGenerator",
    "Generator",
    "GridCritic",
    "GridGenerator",
    "MixtureGenerator",
    "MlpCritic",
    "MlpGenerator",
    "PretrainedCritic",
    "ResidualGenerator",
    "SketchGenerator",
    "TableGenerator",
    "TextureGenerator",
    "UNetGenerator",
    "Verdict",
    "WarpGenerator",
]
