"""The checkpoints of earlier formats."""

from dataclasses import replace
from typing import Any

import torch

from wgan.data import Spec
from wgan.data._condition_law import ConditionLaw, fit_condition_law

# Weights that a table generator's first checkpoints lack. A new network has neutral ones.
ADDED_LATER = ("paces", "trend.")


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """Before format 6, a run kept real conditions. Each becomes a Gaussian without a width."""
    law = dict(saved["spec"].get("condition_law", {}))
    if "known" not in law:
        return saved
    known, classes = law.pop("known"), law.pop("known_classes")
    count, size = known.shape
    law = ConditionLaw(
        **law,
        classes=classes,
        weights=known.new_ones(count),
        centres=known,
        roots=known.new_zeros(count, 0, 0),
        axes=known.new_zeros(0, size),
        remainder=known.new_zeros(size),
        levels=known.new_full((size, 1), torch.nan),
    )._asdict()
    return saved | {"spec": saved["spec"] | {"condition_law": law}}


def without_real_conditions(spec: Spec) -> Spec:
    if not spec.condition_law or len(spec.condition_law["axes"]):
        return spec
    old = ConditionLaw(**spec.condition_law)
    fitted = fit_condition_law(old.centres, old.classes)._replace(mean=old.mean, scale=old.scale)
    return replace(spec, condition_law=fitted._asdict())
