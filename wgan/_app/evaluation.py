"""A run's evaluation: each metric for the samples, and for real data in their place."""

import dataclasses
from pathlib import Path
from typing import Any

from wgan._app.inputs import read_for_a_run
from wgan._app.trained import Trained
from wgan._config import build
from wgan._kinds.base import Evaluation, Report
from wgan._runtime import WganError, notify
from wgan._runtime.device import unrounded_convolutions
from wgan.data import Data, Schema, Split
from wgan.data._base import existing_path
from wgan.data._files.samples import is_path
from wgan.models._images.dino import DINO

_RESNET = "microsoft/resnet-50"


def full(
    run: Trained,
    count: int,
    seed: int,
    against: Any,
    given: Any,
    network: str | None,
    resolution: int | None,
    target: str | None,
) -> Report:
    """For a paired run, `against` holds other outcomes, and `given` their inputs."""
    if given is not None and (against is None or not build.inputs_option(run.config)):
        raise WganError(
            "given= goes with against=, for a run with data.given or data.source. Leave it out."
        )
    if given is None and against is not None and run.config["data"].get("source"):
        raise WganError("A map is scored on two sets. Add given=<the rows to move onto against>.")
    data: Data | None
    if against is None:
        data, reference = run.data, run.data.test
    else:
        data = _training_data_if_at_hand(run)
        with read_for_a_run("against"):
            reference = _reference(run, against, given, data)
    if network == "auto":  # A network that training has seen would flatter the samples.
        network = _RESNET if _has_seen_dino(run.config) else DINO
    label = run.config["data"].get("label")
    choices = network, resolution, target, label
    report = _report(run, Evaluation(run.sampler, data, reference, count, seed, None, *choices))
    named = str(against) if is_path(against) else "the data that was passed"
    report["protocol"]["against"] = "the held-out test split" if against is None else named
    run.folder.save_evaluation(report)
    return report


def quick(run: Trained, on_validation: bool = False, start: Trained | None = None) -> Report:
    """Few samples and no pretrained network, so that a gallery takes seconds.

    With the run at its `start`, the figures of that stand beside the others.
    """
    part, label = "validation" if on_validation else "test", run.config["data"].get("label")
    asked = Evaluation(run.sampler, run.data, getattr(run.data, part), label=label)
    report = _report(run, asked._replace(start=start.sampler if start else None))
    report["protocol"]["against"] = f"the held-out {part} split"
    return report


def _has_seen_dino(config: dict[str, Any]) -> bool:
    return config["choices"]["critic"] == "dino" or "dinov2" in str(config["critic"].get("network"))


def _report(run: Trained, asked: Evaluation) -> Report:
    with unrounded_convolutions(run.sampler.device):
        return {"step": run.step, **run.kind.evaluate(asked)}


def _reference(run: Trained, against: Any, given: Any, data: Data | None) -> Split:
    if not run.kind.spec._takes_inputs:
        source = build.source(run.config, run.folder.path, run.trust)
        spec, codec = run.schema
        if data is not None and data.withheld:
            spec = dataclasses.replace(spec, reading=spec.reading | {"withheld": data.withheld})
        return source.load_like(Path(against), Schema(spec, codec))
    options = run.config["data"] | {"holdout": None}
    options |= {key: True} if (key := build.inputs_option(run.config)) else {}
    source = build.source(run.config | {"data": options}, run.folder.path, run.trust)
    outcomes, inputs = (
        existing_path(side, "a file like the training one") if is_path(side) else side
        for side in (against, given)
    )
    loaded = source._load(outcomes if inputs is None else (outcomes, inputs), run.schema)
    return loaded._all_rows()


def _training_data_if_at_hand(run: Trained) -> Data | None:
    try:
        return run.data
    except WganError as error:
        notify(f"The figures that need the training data are left out. {error}")
        return None
