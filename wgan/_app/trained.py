"""A run as it was saved, opened for sampling, scoring and drawing."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from wgan._app.own_data import own_data
from wgan._config import build
from wgan._kinds import kind_of
from wgan._kinds.copying import CopyWatch
from wgan._runs.checkpoint import Checkpoint, load_weights
from wgan._runs.folder import RunFolder
from wgan._runs.legacy import checkpoints as legacy
from wgan._runtime import WganError, downloads, explained, notify
from wgan._runtime.device import choose_device
from wgan._training.monitoring.recorder import COPIES
from wgan._training.monitoring.validation import validator_for
from wgan.data import Data, Schema
from wgan.models import Critic
from wgan.objectives import WeightedSum


class Trained:
    """A saved run, with the weights of one step. Its training data is read when it is needed."""

    def __init__(
        self,
        folder: RunFolder,
        config: dict[str, Any],
        saved: Checkpoint,
        device: torch.device,
        trust: bool,
    ) -> None:
        self.folder, self.config, self.trust, self.step = folder, config, trust, saved.step
        self.kind = kind_of(saved.spec, saved.codec)
        self.schema = Schema(self.kind.spec, self.kind.codec)
        with torch.random.fork_rng([]):
            generator = build.generator(config, trust)(saved.spec)
        load_weights(generator, saved.average)
        generator.to(device).eval().requires_grad_(False)
        self.sampler = self.kind.sampler(generator)
        self._networks = {k: v for k, v in saved.networks.items() if k != "generator"}
        self._critic_role = legacy.critic_role(saved.critic_role, config)

    @functools.cached_property
    def data(self) -> Data:
        return own_data(self.folder, self.config, self.schema, self.trust)

    def at_the_start(self) -> "Trained | None":
        if (saved := self.folder.start()) is None:
            return None
        return Trained(self.folder, self.config, saved, self.sampler.device, self.trust)

    def critic(self) -> tuple[Critic, str] | None:
        """With what was trained: its "score", or its "features" alone."""
        if "critic" not in self._networks or self._critic_role is None:
            return None
        with torch.random.fork_rng([]), downloads.only_if(self.trust):
            critic = build.critic(self.config, self.trust)(self.kind.spec)
        load_weights(critic, self._networks["critic"])
        return critic.eval().requires_grad_(False), self._critic_role

    def objective(self) -> WeightedSum:
        """As it was at the end of training."""
        with torch.random.fork_rng([]):
            objective = build.objective(self.config, self.trust)
        objective.prepare(self.kind.spec, self.sampler.generator)
        load_weights(objective, legacy.objective_weights(self._networks, objective))
        objective.set_clock(self.step, progress=1.0)
        return objective

    def validation_score(self) -> float:
        for row in self.folder.metrics():
            if row["step"] == self.step and "validation/score" in row:
                return row["validation/score"]
        name = self.config["evaluation"]["score"]
        critic = self.critic() if name == "features" else None
        return validator_for(self.sampler, self.data, name, critic and critic[0]).score()

    def copies(self) -> bool:
        """As an evaluation or validation found; or else measured now, if the data is at hand."""
        reports = (self.folder.evaluation(self.step, quick) for quick in (False, True))
        if any(report and report.get("copies") for report in reports):
            return True
        for row in self.folder.metrics():
            if row["step"] == self.step and COPIES in row:
                return bool(row[COPIES])
        try:
            return CopyWatch(self.kind, self.data, self.sampler).copies()
        except (WganError, OSError):
            return False


def read_run(folder: RunFolder, checkpoint: str | None) -> tuple[dict[str, Any], Checkpoint]:
    config = folder.config()
    checkpoint = checkpoint or config["evaluation"]["use"]
    if checkpoint not in ("auto", "last", "best"):
        raise WganError(f"checkpoint={checkpoint} is not valid. Use auto, last or best.")
    if checkpoint == "best" and (best := folder.best()) is not None:
        return config, best
    saved = folder.newest()
    if saved is None:
        raise WganError(f"{folder.path} has no checkpoint yet. Start its training again.")
    if not saved.monitoring.prefers_best(checkpoint):
        return config, saved
    if saved.best is None:
        notify(f"{folder.path} has no best checkpoint, which validation saves. The last is used.")
    return config, saved.best or saved


def open_run(
    path: str | Path,
    device: str = "cpu",
    checkpoint: str | None = None,
    trust: bool = False,
    moved: Mapping[str, str | Path | None] | None = None,
    data: Any = None,
) -> Trained:
    """`moved` has new paths for the options under `data`. `data` in memory is checked at once."""
    with explained():
        folder = RunFolder.existing(path)
        config, saved = read_run(folder, checkpoint)
        for key, file in (moved or {}).items():
            if file is None:
                continue
            if key != "path" and not config["data"].get(key):
                raise WganError(f"This run was trained without data.{key}. Leave it out.")
            config["data"][key] = str(Path(file).expanduser().absolute())
        run = Trained(folder, config, saved, choose_device(device), trust)
        if data is not None:
            run.data = own_data(folder, config, run.schema, trust, data)
        return run
