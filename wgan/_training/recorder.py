"""All that the leading process writes and shows while training."""

import contextlib
import dataclasses
import math
import time
from typing import Any

import torch

from wgan import _rng
from wgan._errors import notify
from wgan._metrics.validation import Validator
from wgan._plots import thumbnails
from wgan._run import RunFolder
from wgan._sampler import Sampler, describe_codec
from wgan._training import board
from wgan._training.display import Display
from wgan._training.journal import Journal
from wgan._training.memory import Watchdog
from wgan._training.state import State
from wgan.data import Data

_UNCONVERGED = 0.1  # A marginal error that changes the gradient noticeably.


@dataclasses.dataclass
class Tally:
    """What a checkpoint remembers of the recording."""

    progress: float = 0.0
    best_score: float = math.inf
    best_step: int = 0
    last_score: float = math.inf
    evaluations_since_best: int = 0
    log_ends: dict[str, int] = dataclasses.field(default_factory=dict)


class Recorder:
    def __init__(
        self, folder: RunFolder, state: State, data: Data, config: dict[str, Any], tally: Tally
    ) -> None:
        self.folder, self.state, self.data, self.tally = folder, state, data, tally
        self.settings, self.sampler = state.settings, Sampler(state.average, data.codec, data.spec)
        tally.progress = self.settings.train.progress(state.step, state.seconds)
        folder.rewind(state.step)
        self.journal = Journal(folder, state.step, tally.log_ends, config)
        self.display, self.watchdog, self.doubted = Display(tally.progress), Watchdog(), False
        self.validator = Validator(self.sampler, data)
        count = 64 if data.spec.kind == "images" else 1000
        self.fixed = self.sampler.draw(count, _rng.stream(self.settings.seed, "pictures"))
        self.real = data.train.values(slice(count))
        if state.step == 0:
            self._picture()
            self.checkpoint()

    def _due(self, count: int, progress: float) -> bool:
        """`count` moments, closer together early on, when things change fastest."""
        return int(count * progress**0.5) > int(count * self.tally.progress**0.5)

    def inspect(self, progress: float) -> dict[str, float]:
        """Take the picture and the validation score that are due after this step."""
        found, start = {}, time.perf_counter()
        if self._due(self.settings.log.pictures, progress):
            self._picture()
        if self._due(self.settings.evaluation.count, progress):
            found["validation/score"] = self._validate()
            found["time/validation_seconds"] = time.perf_counter() - start
        self.tally.progress = progress
        return found

    def _picture(self) -> None:
        if self.settings.log.pictures:
            values = self.sampler.generate(*self.fixed)
            self.folder.save_snapshot(self.state.step, torch.from_numpy(values).contiguous())
            pixels = thumbnails.preview(self.data, self.real, values)
            self.journal.summary(self.state.step, board.picture("samples", pixels))

    def _validate(self) -> float:
        tally = self.tally
        tally.last_score = self.validator.score()
        tally.evaluations_since_best += 1
        if tally.last_score < tally.best_score:
            tally.best_score, tally.best_step = tally.last_score, self.state.step
            tally.evaluations_since_best = 0
            networks = {name: each.state_dict() for name, each in self.state.networks.items()}
            weights = {"average": self.state.average.state_dict(), "networks": networks}
            self.folder.save_best({"step": self.state.step, **weights, **self._context()})
        return tally.last_score

    @property
    def out_of_patience(self) -> bool:
        patience = self.settings.evaluation.patience
        return patience is not None and self.tally.evaluations_since_best >= patience

    def log(self, rows: list[dict[str, float]], times: list[float]) -> None:
        self.journal.write(rows, times)
        for row in rows:
            if warning := self.watchdog.observe(row):
                notify(warning)
            if row.get("solver/residual", 0) > _UNCONVERGED and not self.doubted:
                self.doubted = True
                notify(
                    f"Sinkhorn did not converge at step {row['step']}. If solver/residual stays "
                    "high in TensorBoard, raise objective.epsilon."
                )
        if rows:
            self.display.show(rows, self.tally.progress)

    def _context(self) -> dict[str, Any]:
        return {
            "spec": dataclasses.asdict(self.data.spec),
            "codec": describe_codec(self.data.codec),
            "critic_role": self.settings.objective.critic,
        }

    def checkpoint(self) -> None:
        self.tally.log_ends = self.journal.sync()
        saved = (
            self.state.state_dict() | self._context() | {"tally": dataclasses.asdict(self.tally)}
        )
        self.folder.save_checkpoint(saved, self.settings.checkpoint.keep)

    def conclude(self) -> None:
        """After the last checkpoint, so that training further replaces these figures."""
        best = self.settings.evaluation.use == "best"
        figures = self.tally.best_score if best else self.tally.last_score
        finals = zip(
            board.FINAL_METRICS, (figures, self.state.step, self.state.seconds / 60), strict=True
        )
        self.journal.summary(
            self.state.step, board.scalars({k: v for k, v in finals if math.isfinite(v)})
        )

    def close(self) -> None:
        self.display.close()
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self.journal.close()
