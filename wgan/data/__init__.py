"""Data sources. Subclass `DataSource` to add your own; see docs/extending.md."""

from wgan.data._base import Array, Codec, Data, DataSource, Indices, Schema, Split
from wgan.data._condition import Condition
from wgan.data._points.assembly import from_points
from wgan.data._sources.fields import FieldSource
from wgan.data._sources.images import ImageSource, from_images
from wgan.data._sources.mnist import FashionMnist, Mnist
from wgan.data._sources.points import ArraySource, Toy
from wgan.data._sources.signals import SignalSource
from wgan.data._sources.table import TableSource
from wgan.data._spec import GridSpec, MapSpec, PairSpec, Spec, TableSpec

# Only these names are public. The others are for the rest of the package.
__all__ = [
    "ArraySource",
    "Data",
    "DataSource",
    "FashionMnist",
    "FieldSource",
    "ImageSource",
    "Mnist",
    "SignalSource",
    "Spec",
    "TableSource",
    "Toy",
    "from_images",
    "from_points",
]
