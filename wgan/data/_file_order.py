"""Which file of one folder goes with which of another, and the order in which people count."""

import os
import re
from collections.abc import Sequence

import numpy as np

from wgan._runtime.errors import WganError
from wgan.data._base import Indices


def counting_order(names: Sequence[str]) -> Indices:
    """So that slice9 comes before slice10."""
    keys = [[part.zfill(20) for part in re.split(r"(\d+)", name)] for name in names]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def pairing_order(outcomes: Sequence[str], inputs: Sequence[str], origin: object) -> Indices | None:
    """For each outcome, its input's index; or None, where at least one side is no folder.

    A name may repeat, for the pages of one file.
    """
    if not (outcomes and inputs):
        if (np.diff(counting_order(outcomes or inputs)) < 0).any():
            raise WganError(
                f"The inputs in {origin} cannot be paired for certain: one side is an array, and "
                "the other has files whose names sort 10 before 2. Give both as folders, or pad "
                "the numbers, as in 002."
            )
        return None
    sides = [list(dict.fromkeys(names)) for names in (outcomes, inputs)]
    for key in (_plain, _distinctive):
        wanted, offered = map(key, sides)
        if len(set(wanted)) == len(wanted) and sorted(wanted) == sorted(offered):
            place = {own: index for index, own in enumerate(wanted)}
            places = {name: place[own] for name, own in zip(sides[1], offered, strict=True)}
            return np.argsort([places[name] for name in inputs], kind="stable")
    unmatched = set(wanted) ^ set(offered)
    named = zip(sides[0] + sides[1], wanted + offered, strict=True)
    alone = next((name for name, own in named if own in unmatched), outcomes[0])
    raise WganError(
        f"The files in {origin} cannot be paired with the samples by name: {alone} has no one "
        "partner. Give both files of a pair the same name or number, as in 7.png and 7_x4.png."
    )


def _plain(names: list[str]) -> list[str]:
    """Without suffixes, letter case and leading zeros."""
    return [re.sub(r"(?<!\d)0+(?=\d)", "", os.path.splitext(name)[0].casefold()) for name in names]


def _distinctive(names: list[str]) -> list[str]:
    """Also without the starts and ends that all share, in each level of folders."""
    levels = zip(*(name.split("/")[::-1] for name in _plain(names)), strict=False)
    return ["/".join(filter(None, parts)) for parts in zip(*map(_trimmed, levels), strict=True)]


def _trimmed(texts: Sequence[str]) -> list[str]:
    for _ in ("ends", "starts"):
        texts = [text[::-1] for text in texts]
        shared = len(os.path.commonprefix(texts))  # noqa: RUF071
        texts = [text[shared:] for text in texts]
    return list(texts)
