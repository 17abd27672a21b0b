"""The checkpoints of earlier formats."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from wgan.data import Spec
from wgan.data._condition_vectors import ConditionLaw, fit_condition_law

# Weights that a table generator's first checkpoints lack. A new network has neutral ones.
ADDED_LATER = ("paces", "trend.")


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint of a format before 6, in today's."""
    saved, settings = dict(saved), dict(saved["codec"]["settings"])
    if "keepers" in settings:
        settings["enforcers"] = settings.pop("keepers")
    networks = {name: _with_a_prior(weights) for name, weights in saved["networks"].items()}
    return {key: value for key, value in saved.items() if key != "tally"} | {
        "average": _with_a_prior(saved["average"]),
        "networks": networks,
        "codec": saved["codec"] | {"settings": settings},
        "spec": saved["spec"] | {"condition_law": _as_law(saved["spec"].get("condition_law", {}))},
        "monitoring": saved.get("tally", {}),
        "best": saved.get("best") and migrated(saved["best"]),
    }


def with_a_reading(saved: dict[str, Any]) -> dict[str, Any]:
    """Before format 7, a run knew of its sound only the rate and the type of its numbers."""
    spec, dtype = saved["spec"], saved["codec"]["settings"].get("dtype")
    if spec.get("rate") and dtype in ("uint8", "int16", "int32", "float32"):
        spec = spec | {"reading": {"rate": round(spec["rate"]), "sound_type": dtype}}
    return saved | {"spec": spec, "best": saved.get("best") and with_a_reading(saved["best"])}


def _with_a_prior(weights: dict[str, Any]) -> dict[str, Any]:
    """A generator held its Gaussians itself."""
    moved = {name: f"prior.{name}" for name in ("shares", "centres", "roots")}
    if not moved.keys() <= weights.keys():
        return weights
    return {
        moved.get(key, key.replace("steering.", "prior.experts.")): value
        for key, value in weights.items()
    }


def _as_law(kept: dict[str, Any]) -> dict[str, Any]:
    """A run kept real conditions. Each becomes a Gaussian without a width."""
    if not kept:
        return kept
    known = kept["known"]
    count, size = known.shape
    return ConditionLaw(
        **{name: kept[name] for name in ("mean", "scale", "lowest", "highest")},
        classes=kept["known_classes"],
        weights=known.new_ones(count),
        centres=known,
        roots=known.new_zeros(count, 0, 0),
        axes=known.new_zeros(0, size),
        remainder=known.new_zeros(size),
        levels=known.new_full((size, 1), torch.nan),
    )._asdict()


def without_real_conditions(spec: Spec) -> Spec:
    if not spec.condition_law or len(spec.condition_law["axes"]):
        return spec
    old = ConditionLaw(**spec.condition_law)
    fitted = fit_condition_law(old.centres, old.classes)._replace(
        mean=old.mean, scale=old.scale, skips_isolated=False
    )
    return replace(spec, condition_law=fitted._asdict())


def objective_weights(networks: dict[str, Any], objective: nn.Module) -> dict[str, Any]:
    """Before format 4 they were not saved, and before format 6 a loss was one term."""
    own, saved = objective.state_dict(), networks.get("objective")
    if saved is None or saved.keys() == own.keys():
        return own if saved is None else dict(saved)
    return {key: saved.get(key.split(".", 2)[2]) for key in own}


def critic_role(saved: str | None, config: dict[str, Any]) -> str | None:
    """Before format 6, the default objective said "features" even where it trained the score."""
    score = config["objective"].get("terms", {}).get("score", {})
    return "score" if saved and score.get("weight") else saved


def inheritable(networks: dict[str, Any]) -> dict[str, Any]:
    """Without the critic of signals and fields before format 6, which no new run has."""
    return {} if "spectrum.mixing" in networks.get("critic", ()) else networks
