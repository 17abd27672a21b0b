"""The two logs, `metrics.jsonl` and TensorBoard's events, which always hold the same steps.

A checkpoint records where both end. Resuming cuts them back to there, so no step is doubled.
"""

import json
import os
import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from wgan._runs.folder import RunFolder
from wgan._training.monitoring import board

_EVENTS = "events.out.tfevents."


class Journal:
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
        for summary in board.opening(config):
            self.summary(step, summary)

    def _event(self, step: int, wall_time: float | None = None, **content: Any) -> None:
        event = Event(step=step, wall_time=wall_time or time.time(), **content)
        self.records.write(event.SerializeToString())

    def summary(self, step: int, summary: Summary) -> None:
        self._event(step, summary=summary)

    def write(self, row: dict[str, float], wall_time: float) -> None:
        self.lines.write(json.dumps(row).encode() + b"\n")
        values = {tag: value for tag, value in row.items() if tag != "step"}
        self._event(int(row["step"]), wall_time, summary=board.scalars(values))
        for name in ("start", "real"):
            if f"validation/{name}" in row:
                self._draw_level(name, int(row["step"]), row[f"validation/{name}"])

    def _draw_level(self, name: str, step: int, value: float) -> None:
        """TensorBoard draws one line for each folder in a chart, so a level gets its own."""
        path = self.levels / name / os.path.basename(self.events.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        event = Event(
            step=step, wall_time=time.time(), summary=board.scalars({board.QUALITY: value})
        )
        with path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def flush(self) -> None:
        self.lines.flush()
        self.events.flush()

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
