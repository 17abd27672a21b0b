"""Networks. Subclass `Generator` or `Critic` to add your own; see docs/extending.md."""

from wgan.models._base import Critic, Generator, HasLearnedPrior, Source, Verdict
from wgan.models._grids.aligned import GridGenerator
from wgan.models._grids.critic import GridCritic
from wgan.models._grids.texture import TextureGenerator
from wgan.models._images.conv import ConvCritic, ConvGenerator
from wgan.models._images.dino import DinoCritic
from wgan.models._images.layers import UnitLayer
from wgan.models._images.pretrained import PretrainedCritic
from wgan.models._images.sketch import SketchGenerator
from wgan.models._images.style import StyleGenerator
from wgan.models._maps.potential import MapGenerator
from wgan.models._mlp import MlpCritic, MlpGenerator
from wgan.models._pairs.base import PairedGenerator
from wgan.models._pairs.forecast import ForecastGenerator
from wgan.models._pairs.unet import UNetGenerator
from wgan.models._points.mixture import MixtureGenerator
from wgan.models._points.residual import ResidualGenerator
from wgan.models._points.warp import WarpGenerator
from wgan.models._table.generator import TableGenerator

# Only these names are public. The others are for the rest of the package.
__all__ = [
    "ConvCritic",
    "ConvGenerator",
    "Critic",
    "DinoCritic",
    "ForecastGenerator",
    "Generator",
    "GridCritic",
    "GridGenerator",
    "MapGenerator",
    "MixtureGenerator",
    "MlpCritic",
    "MlpGenerator",
    "PretrainedCritic",
    "ResidualGenerator",
    "SketchGenerator",
    "StyleGenerator",
    "TableGenerator",
    "TextureGenerator",
    "UNetGenerator",
    "Verdict",
    "WarpGenerator",
]
