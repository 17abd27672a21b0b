"""One folder for each kind of data. Nothing outside this package asks which kind it has."""

from typing import Any

from wgan._kinds._grids import Fields, Signals, Volumes
from wgan._kinds._images import Images
from wgan._kinds._maps import Maps
from wgan._kinds._pairs import Pairs
from wgan._kinds._points import Points
from wgan._kinds._table import Table
from wgan._kinds.base import Kind
from wgan.data import Codec, GridSpec, MapSpec, PairSpec, Spec

__all__ = ["Kind", "kind_of"]
_KINDS: dict[str, type[Kind]] = {
    "points": Points,
    "images": Images,
    "table": Table,
    "signals": Signals,
    "fields": Fields,
}


def kind_of(spec: Spec, codec: Codec | dict[str, Any]) -> Kind:
    """`codec` may be the arguments that a checkpoint keeps of one."""
    kind = Volumes if isinstance(spec, GridSpec) and spec.is_volume else _KINDS[spec.kind]
    kind = Pairs if isinstance(spec, PairSpec) else Maps if isinstance(spec, MapSpec) else kind
    return kind(spec, codec if isinstance(codec, Codec) else kind.make_codec(**codec))
