"""A source and a target, as `Data`. Each of the target's splits holds the source's."""

from dataclasses import replace

import numpy as np

from wgan._runtime import WganError
from wgan.data import _base
from wgan.data._base import Data, Schema, Split
from wgan.data._files.samples import Samples
from wgan.data._maps.codec import fit_map_codec
from wgan.data._maps.groups import rows_to_keep
from wgan.data._spec import MapSpec

_FEWEST_ROWS = 30
_FARTHEST_MEDIAN = 6  # In the source's standard deviations.


def assemble_map(
    target: Samples, source: Samples, holdout: float | None, unbalanced: bool, schema: Schema | None
) -> Data:
    source = in_columns(source, target.names, target.values.shape[1], target.origin)
    store = np.concatenate([target.values, source.values])
    sides, notes = [], [*target.notes, *source.notes]
    for side, first in (source, len(target.values)), (target, 0):
        if len(side.values) < _FEWEST_ROWS:
            raise WganError(
                f"{side.origin} has {len(side.values)} rows, and a map needs at least "
                f"{_FEWEST_ROWS} in each set. Give it more."
            )
        splits = _base.split(side.values, None, holdout)
        sides.append([Split(store, split.indices + first) for split in splits])
    sources, targets = sides
    if unbalanced:
        sources, targets = _in_equal_shares(sources, targets)
        notes.append(
            f"To give each group the same share, {len(sources[0]) / len(sides[0][0]):.0%} of the "
            f"source and {len(targets[0]) / len(sides[1][0]):.0%} of the target are learned from."
        )
    known = sources[0].values(), targets[0].values().astype(target.values.dtype)
    codec = schema.codec if schema else fit_map_codec(*known)
    names = target.names or source.names
    spec = MapSpec(
        "points",
        store.shape[1:],
        names=names,
        reading=target.reading,
        source_reading=source.reading,
    )
    train, validation, test = (
        replace(own, source=other) for own, other in zip(targets, sources, strict=True)
    )
    digest = _base.fingerprint(target.values, source.values)
    return Data(spec, codec, train, validation, test, digest, tuple(notes))


def in_columns(rows: Samples, names: tuple[str, ...], width: int, owner: object) -> Samples:
    """With the `owner`'s columns in its order. They are matched by name where both have names."""
    if names and rows.names and (others := sorted(set(names) ^ set(rows.names))):
        raise WganError(
            f"{rows.origin} and {owner} have other columns: only one has {', '.join(others[:8])}. "
            "Give both the same columns."
        )
    if rows.values.shape[1] != width:
        raise WganError(
            f"{rows.origin} has {rows.values.shape[1]} column(s), and {owner} has {width}. Give "
            f"an array of shape (rows, {width})."
        )
    order = [*map(rows.names.index, names)] if names and rows.names else slice(None)
    return rows._replace(values=rows.values[:, order])


def require_the_sources_units(rows: Samples, schema: Schema) -> None:
    """A few rows may be outliers. Many that all lie far off were measured in another way."""
    distances = schema.codec.encode(rows.values[:10_000]).abs().median(0).values
    if len(rows.values) >= _FEWEST_ROWS and distances.max() > _FARTHEST_MEDIAN:
        column = int(distances.argmax())
        raise WganError(
            f"{rows.origin} is unlike the run's source: column "
            f"{schema.spec.names[column] if schema.spec.names else column} lies "
            f"{distances[column]:.0f} standard deviations from it. Give rows in its units."
        )


def _in_equal_shares(*sides: list[Split]) -> list[list[Split]]:
    rows = [np.concatenate([split.values() for split in side]) for side in sides]
    codec = fit_map_codec(*rows)
    masks = rows_to_keep(*(codec.encode(values).double().numpy() for values in rows))
    thinned = []
    for side, mask in zip(sides, masks, strict=True):
        parts = zip(side, np.split(mask, np.cumsum([*map(len, side)])[:-1]), strict=True)
        thinned.append([replace(split, indices=split.indices[kept]) for split, kept in parts])
    if min(len(split) for side in thinned for split in side) < 2:
        raise WganError(
            "The two sets have too few rows in the same groups. Give more, or leave out "
            "data.unbalanced."
        )
    return thinned
