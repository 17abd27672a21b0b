"""The two logs, `metrics.jsonl` and TensorBoard's events, which always hold the same steps.

A checkpoint records where both end. Resuming cuts them back to there, so no step is doubled.
"""

import io
import json
import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
import yaml
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from wgan._kinds.base import Watcher
from wgan._runs.folder import RunFolder
from wgan.data import Array

_EVENTS = "events.out.tfevents."
_DASHBOARD = {
    "1. Is it learning?": {
        "Validation score, beside the start's and real data's (lower is better)": "validation/.*",
        "Generator's loss": "loss/generator",
        "Critic's loss": "loss/critic",
        "Terms of the generator's loss": "loss/(?!generator$|critic$).*",
        "Gradient norms": "gradient_norm/.*",
    },
    "2. Is the solver healthy?": {"Iterations": "solver/iterations", "Residual": "solver/residual"},
    "3. Where does the time go?": {"Seconds": "time/.*"},
    "4. Is memory flat?": {"Bytes": "memory/.*"},
}
QUALITY = "1_quality/validation_score"
# TensorBoard opens the first two groups in the alphabet, so these curves are written once more.
_IN_FRONT = {
    "validation/score": QUALITY,
    "loss/generator": "2_losses/generator",
    "loss/critic": "2_losses/critic",
}
FINAL_METRICS = ("final/validation_score", "final/steps", "final/minutes")


class Journal:
    """Writes the rows of the steps, and other summaries, to the logs of a run's folder."""

    def __init__(
        self, folder: RunFolder, step: int, ends: dict[str, int], config: dict[str, Any]
    ) -> None:
        folder.tensorboard.mkdir(exist_ok=True)
        earlier = sorted(folder.tensorboard.glob(f"{_EVENTS}*.wgan"))
        for path in [*earlier, folder.metrics_file]:
            if path.name not in ends:
                path.unlink(missing_ok=True)
            elif path.exists() and path.stat().st_size > ends[path.name]:
                os.truncate(path, ends[path.name])
        self.ends, self.levels = dict(ends), folder.levels
        # TensorBoard reads files in the order of their names.
        stamp = max([int(time.time()), *(int(path.name.split(".")[3]) + 1 for path in earlier)])
        self.lines = folder.metrics_file.open("ab")
        self.events = (folder.tensorboard / f"{_EVENTS}{stamp}.wgan").open("ab")
        self.records = RecordWriter(self.events)
        self._event(0, file_version="brain.Event:2")
        # Tells a server that is already watching to drop what it has read beyond this point.
        self._event(step + 1 if step else 0, session_log=SessionLog(status=SessionLog.START))
        for part in opening(config):
            self.summary(step, part)

    def _event(self, step: int, **content: Any) -> None:
        event = Event(step=step, wall_time=time.time(), **content)
        self.records.write(event.SerializeToString())

    def summary(self, step: int, summary: Summary) -> None:
        self._event(step, summary=summary)

    def write(self, rows: list[dict[str, float]], wall_times: list[float]) -> None:
        for row, wall_time in zip(rows, wall_times, strict=True):
            self.lines.write(json.dumps(row).encode() + b"\n")
            step, values = int(row["step"]), {k: v for k, v in row.items() if k != "step"}
            event = Event(step=step, wall_time=wall_time, summary=scalars(values))
            self.records.write(event.SerializeToString())
            for name in ("start", "real"):
                if f"validation/{name}" in row:
                    self._draw_level(name, step, row[f"validation/{name}"])
        self.lines.flush()
        self.events.flush()

    def _draw_level(self, name: str, step: int, value: float) -> None:
        """TensorBoard draws one line for each folder in a chart, so a level gets its own."""
        path = self.levels / name / os.path.basename(self.events.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        event = Event(step=step, wall_time=time.time(), summary=scalars({QUALITY: value}))
        with path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def sync(self) -> dict[str, int]:
        """Make both logs durable, and say where each file ends."""
        for file in (self.lines, self.events):
            file.flush()
            os.fsync(file.fileno())
            self.ends[os.path.basename(file.name)] = file.tell()
        return dict(self.ends)

    def close(self) -> None:
        try:
            self.lines.close()
        finally:
            self.events.close()


def scalars(values: Mapping[str, float]) -> Summary:
    values = {**values, **{_IN_FRONT[tag]: values[tag] for tag in _IN_FRONT if tag in values}}
    return Summary(value=[{"tag": tag, "simple_value": value} for tag, value in values.items()])


def picture(tag: str, pixels: Array) -> Summary:
    image, encoded = Image.fromarray(pixels).convert("RGB"), io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    size = {"height": image.height, "width": image.width, "colorspace": 3}
    content = Summary.Image(**size, encoded_image_string=encoded.getvalue())
    return Summary(value=[Summary.Value(tag=tag, image=content)])


def opening(config: dict[str, Any]) -> list[Summary]:
    """The dashboard's layout, the config as text, and the hyperparameters."""
    layout = {
        title: {name: ["Multiline", [pattern]] for name, pattern in charts.items()}
        for title, charts in _DASHBOARD.items()
    }
    lines = yaml.safe_dump(config, sort_keys=False, allow_unicode=True).splitlines()
    groups = "objective", "data", "generator", "critic"
    options = {group: config["choices"][group] for group in groups} | {"seed": config["seed"]}
    options |= flattened({name: config[name] for name in ("train", "optimizer", *groups)})
    plain = {
        k: v if type(v) in (int, float) else str(v) for k, v in options.items() if v is not None
    }
    # No experiment is described: TensorBoard would take one run's columns for all of a sweep.
    _, start, _ = summary.hparams(plain, {})
    text = summary.text("config", "\n".join(f"    {line}" for line in lines))
    return [summary.custom_scalars(layout), text, start]


def flattened(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Its options under their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in node.items():
        if key not in ("_target_", "recipe"):
            name = f"{prefix}{key}"
            flat |= flattened(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


class Pictures:
    """Pictures of the samples during training. A thread draws them while the loop goes on."""

    def __init__(self, watch: Watcher, folder: RunFolder, journal: Journal) -> None:
        self.watch, self.folder, self.journal = watch, folder, journal
        self.painter = ThreadPoolExecutor(1, "wgan-pictures")
        self.under_way: deque[tuple[int, Future[Summary]]] = deque()

    def take(self, step: int) -> None:
        self.under_way.append((step, self.painter.submit(self._develop, step, *self.watch())))

    def _develop(self, step: int, values: Array | None, draw: Callable[[], Array]) -> Summary:
        if values is not None:
            self.folder.save_snapshot(step, torch.from_numpy(values).contiguous())
        return picture("samples", draw())

    def log(self, wait: bool) -> None:
        """Write those that are ready, or all. The error of one that failed is raised here."""
        while self.under_way and (wait or self.under_way[0][1].done()):
            step, picture = self.under_way.popleft()
            self.journal.summary(step, picture.result())

    def close(self) -> None:
        self.painter.shutdown(cancel_futures=True)
