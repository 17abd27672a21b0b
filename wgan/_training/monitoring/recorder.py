"""What the leading process does after a step: the log, pictures, validations and checkpoints."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from wgan._kinds.copying import CopyWatch
from wgan._runs.checkpoint import Checkpoint, MonitoringState
from wgan._runs.folder import RunFolder
from wgan._training.monitoring.journal import FINAL_METRICS, Journal, Pictures, scalars
from wgan._training.monitoring.memory import PEAK, MemoryMeter
from wgan._training.monitoring.step_log import StepLog, diverged
from wgan._training.monitoring.validation import validator_for
from wgan._training.state import State
from wgan.objectives import Statistics

Callback = Callable[[int, dict[str, float]], object]
COPIES = "copying/found"  # In the log: 1 if the weights of that step copy training samples.


class Recorder:
    """Keeps the record of a run as it trains. `stops_early` asks the loop to end."""

    def __init__(
        self,
        folder: RunFolder,
        state: State,
        config: dict[str, Any],
        saved: Checkpoint | None,
        callback: Callback | None = None,
    ) -> None:
        self.folder, self.state, self.settings = folder, state, state.settings
        self.callback, self.called_off = callback, False
        self.monitoring = saved.monitoring if saved else MonitoringState()
        self.monitoring.progress = self.settings.train.progress(state.step, state.seconds)
        self.best = saved and saved.best
        if self.best is None:
            self.monitoring.best_score, self.monitoring.best_step = math.inf, 0
        folder.rewind(state.step, self.best)
        self.journal = Journal(folder, state.step, self.monitoring.log_ends, config)
        self.log = StepLog(self.journal, self.monitoring.progress, state.device)
        self.meter, self.stops_early = MemoryMeter(state.device), self.out_of_patience
        sampler = state.kind.sampler(state.average)
        if self.settings.evaluation.count:  # Making one may already search the validation data.
            self.validator = validator_for(
                sampler, state.data, self.settings.evaluation.score, state.networks.get("critic")
            )
            self.copy_watch = CopyWatch(state.kind, state.data, sampler)
        watch = state.kind.watcher(sampler, state.data, self.settings.seed)
        self.pictures = Pictures(watch, folder, self.journal)
        if state.step == 0:
            if self.settings.log.pictures:
                self.pictures.take(0)
            folder.save_start(state.weights())
            self._checkpoint()

    @property
    def out_of_patience(self) -> bool:
        patience = self.settings.evaluation.patience
        return patience is not None and self.monitoring.evaluations_since_best >= patience

    def record(self, row: Statistics, progress: float, last: bool) -> None:
        """Log a step, and take the picture, the score and the checkpoint that are due after it."""
        row |= self.meter.read(least_peak=float(row.get(PEAK, 0)))
        is_due, validations = self.log.add(row), self.settings.evaluation.count
        # Both come closer together early on, when things change fastest.
        pictured, scored = (
            int(count * progress**0.5) > int(count * self.monitoring.progress**0.5)
            for count in (self.settings.log.pictures, validations)
        )
        scored = scored or (validations > 0 and self.state.step == 1)
        saving = last or self.state.step % self.settings.checkpoint.every == 0
        self.monitoring.progress = progress
        if pictured or scored or saving:
            self.folder.require_still_ours(self.state.step)
            self.log.wait_for_the_device()
            self.state.complete_the_average()
            if not self.state.is_finite():
                self.flush()
                raise diverged(self.state.step, "the weights are not finite")
        if pictured:
            self.pictures.take(self.state.step)
        if scored:
            start = time.perf_counter()
            row["validation/score"] = self._validate()
            row[COPIES] = float(self.monitoring.last_copies)
            levels = {"start": self.monitoring.first_score, "real": self.validator.real_score}
            row |= {f"validation/{name}": at for name, at in levels.items() if at is not None}
            row["time/validation_seconds"] = time.perf_counter() - start
            if self.callback is not None:
                numbers = {k: float(v) if isinstance(v, Tensor) else v for k, v in row.items()}
                answer = self.callback(self.state.step, numbers)
                self.called_off = answer is not None and not answer
            self.stops_early = self.out_of_patience or self.called_off
        if saving or self.stops_early:
            self.flush()
            self._checkpoint()
        elif is_due:
            self.flush(wait=False)

    def flush(self, wait: bool = True) -> None:
        """Without `wait`, what is not ready yet is left for the next time."""
        self.folder.require_still_ours(self.state.step)
        if self.pictures.under_way:
            self.pictures.log(wait)
        self.log.flush(self.monitoring.progress, wait)

    def _validate(self) -> float:
        monitoring = self.monitoring
        monitoring.last_score = self.validator.score()
        if self.state.step == 1:
            monitoring.first_score = monitoring.last_score
        monitoring.evaluations_since_best += 1
        copies = monitoring.last_copies = self.copy_watch.copies()
        # Weights that copy may score best of all, and never count as better than any that do not.
        had_copies = monitoring.best_copies or self.best is None
        is_better = monitoring.last_score < monitoring.best_score
        if copies != had_copies:
            is_better = had_copies and math.isfinite(monitoring.last_score)
        if is_better:
            monitoring.best_score, monitoring.best_step = monitoring.last_score, self.state.step
            monitoring.evaluations_since_best, monitoring.best_copies = 0, copies
            self.best = copy.deepcopy(self.state.weights())
            self.folder.save_best(self.best)
        monitoring.has_worsened = (
            copies > monitoring.best_copies
            or self.validator.is_clearly_worse(monitoring.last_score, monitoring.best_score)
        )
        return monitoring.last_score

    def _checkpoint(self) -> None:
        self.pictures.log(wait=True)
        self.monitoring.log_ends = self.journal.sync()
        optimizers, best = self.state.optimizer_states(), self.best
        saved = replace(
            self.state.weights(), optimizers=optimizers, monitoring=self.monitoring, best=best
        )
        self.folder.save_checkpoint(saved, self.settings.checkpoint.keep)

    def conclude(self) -> None:
        """After the last checkpoint, so that training further replaces these figures."""
        self.folder.require_still_ours(self.state.step)
        step, seconds, monitoring = self.state.step, self.state.seconds, self.monitoring
        score = (
            monitoring.best_score
            if monitoring.prefers_best(self.settings.evaluation.use)
            else monitoring.last_score
        )
        finals = zip(FINAL_METRICS, (score, step, seconds / 60), strict=True)
        self.journal.summary(step, scalars({k: v for k, v in finals if math.isfinite(v)}))
        self.folder.update_meta(status="finished", steps=step, seconds=round(seconds, 3))

    def close(self) -> None:
        self.pictures.close()
        self.log.close()
