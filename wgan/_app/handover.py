"""`format=run`: a run folder that samples, and holds no real sample, picture or path."""

import re
from pathlib import Path
from typing import Any

from wgan._app import outputs
from wgan._app.trained import Trained
from wgan._config.editing import SECTIONS
from wgan._runs.checkpoint import Checkpoint
from wgan._runs.folder import EXPORTED, RunFolder
from wgan._runs.legacy.checkpoints import without_real_conditions

_PATH = re.compile(r"(?:[A-Za-z]:|~\w*|\w+:/)?[/\\].*")


def hand_over(run: Trained, out: Path, overwrite: bool) -> list[Path]:
    """The critic stays behind: it tells training samples from others best."""
    spec, meta = without_real_conditions(run.kind.spec), run.folder.meta()
    weights = {name: value.cpu() for name, value in run.sampler.generator.state_dict().items()}
    saved = Checkpoint(run.step, weights, {}, spec, run.kind.codec.settings(), critic_role=None)
    config = {key: _without_paths(run.config[key]) for key in (*SECTIONS, "choices", "seed")}
    config |= {"init": None, "device": "auto", "evaluation": config["evaluation"] | {"use": "last"}}
    if "path" in config["data"]:
        config["data"]["path"] = None
    if config["data"].get("given"):
        config["data"]["given"] = True
    facts = {key: meta[key] for key in ("versions", "data_fingerprint")}
    with outputs.writing(out, run, overwrite, is_folder=True) as scratch:
        folder = RunFolder(scratch)
        folder.begin(
            config, facts | {"status": EXPORTED, "first_format": run.folder.first_format()}
        )
        folder.save_checkpoint(saved, keep=1)
    return [out]


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_without_paths, value)]
    is_path = isinstance(value, str) and len(value) > 2 and _PATH.fullmatch(value)
    return re.split(r"[/\\]", value.rstrip("/\\"))[-1] if is_path else value
