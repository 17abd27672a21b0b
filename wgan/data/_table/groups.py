"""Texts that may be personal, and that many rows share. The groups are kept, under new labels.

A run stores no way from a real label to its group: with one, anyone could look a person up.
"""

import hashlib
from typing import get_args

import numpy as np

from wgan.data._base import Indices
from wgan.data._table import personal, stand_ins
from wgan.data._table.column import Column, Kind, Personal
from wgan.data._table.readings import Readings

_FEWEST_ROWS, _MOST_GROUPS = 30, 300


def has_groups(readings: Readings, kind: Kind) -> bool:
    """For a column whose values would otherwise be replaced, row by row, as that `kind`."""
    share = readings.counts[_large(readings)].sum() / max(1, readings.filled)
    return bool(share > (0.9 if kind in get_args(Personal) else 0.5))


def real_labels(readings: Readings) -> list[str]:
    """In an order that says nothing about them, and that follows from them alone."""
    texts = sorted(readings.cells.texts.iloc[_large(readings)])
    salt = hashlib.sha256("\0".join(texts).encode(errors="replace")).digest()
    return sorted(texts, key=lambda t: hashlib.sha256(salt + t.encode(errors="replace")).digest())


def new_labels(readings: Readings, kind: Kind, count: int) -> list[str]:
    """Made-up values where the real ones are plainly personal, and otherwise numbered ones."""
    name, texts = readings.cells.name, readings.texts.str.removesuffix(".0")
    if kind == "account" or personal.recognise(name, texts):
        column = Column(name, kind, taken=stand_ins.taken(list(texts)))
        column.shapes = personal.shapes(kind, name, texts)  # type: ignore[arg-type]
        made = dict.fromkeys(map(str, stand_ins.stand_ins(column, np.zeros(10 * count), 0)))
        if len(made) >= count:
            return list(made)[:count]
    if (first := stand_ins.first_free_number(texts)) is not None:
        return [str(first + number) for number in range(count)]
    prefix = stand_ins.free_prefix(texts)
    return [f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)]


def _large(readings: Readings) -> Indices:
    counts = np.where(readings.no_value, 0, readings.counts)
    passed_over = np.sort(counts)[:-_MOST_GROUPS].max(initial=0)
    return np.flatnonzero((counts >= _FEWEST_ROWS) & (counts > passed_over))
