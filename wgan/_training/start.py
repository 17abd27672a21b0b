"""Where a new run's weights come from: the data, or the run that `init=` names.

That run's classes and a table's codes are matched by name.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wgan._kinds import Kind, kind_of
from wgan._runs.checkpoint import Checkpoint, Weights
from wgan._runtime import WganError
from wgan.data import Data
from wgan.data._table.codec import TableCodec
from wgan.models import Critic, Generator, MlpCritic, MlpGenerator, TableGenerator
from wgan.models._base import Head

_NEW = -1


class EarlierRun(NamedTuple):
    """The run that `init=` names."""

    name: str
    saved: Checkpoint
    same_data: bool


class _Matching(NamedTuple):
    """For each of the new data's, its index in the earlier run, or `_NEW`."""

    classes: Tensor
    columns: Tensor | None = None  # A table's, like the codes.
    codes: Tensor | None = None
    row: Tensor | None = None  # The codes, and then each column's rank.


def start(
    generator: Generator, critic: Critic | None, data: Data, kind: Kind, earlier: EarlierRun | None
) -> None:
    rows = kind.initial_rows(data.train)
    samples, labels = data.codec.encode(data.train.values(rows)), data.train.condition(rows).labels
    same_data = earlier is not None and earlier.same_data
    refits = generator._is_fitted_to_data and not same_data
    if earlier is not None:
        _inherit("generator", generator, earlier.saved.average, earlier, data, refits)
    if earlier is None or refits:
        kind.initialise(generator, samples, labels, data.train)
    if critic is None:
        return
    weights = earlier and earlier.saved.networks.get("critic")
    if earlier is not None and weights:
        _inherit("critic", critic, weights, earlier, data, refits=False)
    if not (weights and same_data):
        critic._calibrate(samples)


def _inherit(
    role: str, network: nn.Module, weights: Weights, earlier: EarlierRun, data: Data, refits: bool
) -> None:
    """If the network `refits` its buffers to new data, those that do not match are left to that."""
    own, weights = network.state_dict(), dict(weights)
    for key, axis, indices in _named_axes(network, _match(earlier.saved, data)):
        if key in weights and _fits_apart_from(axis, own[key], weights[key]):
            known = (indices != _NEW).nonzero()[:, 0]
            inherited = weights[key].index_select(axis, indices[known])
            weights[key] = own[key].index_copy(axis, known, inherited)
    parameters = dict(network.named_parameters())
    shared = [key for key in own if key in weights]
    for key in (*shared, *sorted(own.keys() ^ weights.keys())):
        here, there = (tuple(w[key].shape) if key in w else "absent" for w in (own, weights))
        if here != there and refits and key not in parameters and (key in own or "steps." in key):
            weights.pop(key, None)
        elif here != there:
            raise WganError(
                f"init={earlier.name} does not fit: the {role}'s {key} is {there} there, and "
                f"{here} here. Use the {role} and the options in its config.yaml, and data of the "
                f"same shape, {earlier.saved.spec.shape}, with as many classes."
            )
    network.load_state_dict(own | weights)


def _fits_apart_from(axis: int, own: Tensor, other: Tensor) -> bool:
    return own.select(axis, 0).shape == other.select(axis, 0).shape


def _named_axes(network: nn.Module, matching: _Matching) -> Iterator[tuple[str, int, Tensor]]:
    """Each weight that has an axis of classes, columns or codes; that axis; and its matching."""
    for name, module in network.named_modules():
        prefix = f"{name}." if name else ""
        if isinstance(module, nn.Embedding) and module.num_embeddings == len(matching.classes):
            yield f"{prefix}weight", 0, matching.classes
        elif isinstance(module, Head) and module.class_scores is not None:
            yield from (
                (f"{prefix}class_scores.{key}", 0, matching.classes) for key in ("weight", "bias")
            )
    if matching.row is None or matching.codes is None or matching.columns is None:
        return
    if isinstance(network, TableGenerator):
        yield from ((key, 0, matching.codes) for key in ("free", "bias"))
        yield from ((key, 0, matching.columns) for key in ("smooth", "places"))
    elif isinstance(network, MlpGenerator):
        last = len(network.layers) - 1
        yield from ((f"layers.{last}.{key}", 0, matching.row) for key in ("weight", "bias"))
    elif isinstance(network, MlpCritic):
        yield "layers.0.weight" if network.layers else "head.features.weight", 1, matching.row


def _indices(wanted: Sequence[Hashable], known: Sequence[Hashable]) -> Tensor:
    places = {name: index for index, name in enumerate(known)}
    return torch.tensor([places.get(name, _NEW) for name in wanted], dtype=torch.long)


def _match(saved: Checkpoint, data: Data) -> _Matching:
    classes = _indices(data.spec.classes, saved.spec.classes)
    old, new = kind_of(saved.spec, saved.codec).codec, data.codec
    if not (isinstance(old, TableCodec) and isinstance(new, TableCodec)):
        return _Matching(classes)
    names = [[codec.columns[index].name for index in codec.modelled] for codec in (new, old)]
    columns, starts, parts = _indices(*names), np.cumsum([0, *map(len, old.blocks)]), []
    for block, source in enumerate(columns.tolist()):
        within = torch.full((len(new.blocks[block]),), _NEW)
        if source != _NEW:
            within = _match_codes(new, new.modelled[block], old, old.modelled[source])
        parts.append(within.where(within == _NEW, within + int(starts[source])))
    codes, ranks = torch.cat(parts), columns.where(columns == _NEW, columns + int(starts[-1]))
    return _Matching(classes, columns, codes, torch.cat([codes, ranks]))


def _match_codes(new: TableCodec, index: int, old: TableCodec, old_index: int) -> Tensor:
    """A category by its name, and a range of numbers by the one that held its middle."""

    def meanings(codec: TableCodec, column: int) -> list[str | float | None]:
        quantiles, names = codec.codings[column].quantiles, codec.columns[column].categories
        middles = quantiles[:, quantiles.shape[1] // 2].tolist()
        return [None if np.isnan(x) else names[int(x)] if names else x for x in middles]

    wanted, known, edges = (
        meanings(new, index),
        meanings(old, old_index),
        old.codings[old_index].edges,
    )
    matched = _indices(wanted, known)
    for code, meaning in enumerate(wanted):
        if isinstance(meaning, float) and old.columns[old_index].numeric and len(edges):
            matched[code] = min(int(torch.searchsorted(edges, meaning)), len(edges) - 1)
    return matched
