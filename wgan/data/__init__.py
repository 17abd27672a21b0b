"""Data sources. Subclass `DataSource` to add your own; see docs/extending.md."""

from wgan.data._base import Data, DataSource
from wgan.data._grids.fields import FieldSource
from wgan.data._grids.signals import SignalSource
from wgan.data._images import ImageSource, from_images
from wgan.data._mnist import FashionMnist, Mnist
from wgan.data._points import from_points
from wgan.data._spec import Spec
from wgan.data._table.source import TableSource
from wgan.data._toys import Toy
from wgan.data._vector_files import ArraySource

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
