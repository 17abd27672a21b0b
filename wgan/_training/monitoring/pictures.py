"""Pictures of the samples during training. A thread draws them while the loop goes on."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from tensorboard.compat.proto.summary_pb2 import Summary

from wgan._kinds.base import Watcher
from wgan._runs.folder import RunFolder
from wgan._training.monitoring import board
from wgan._training.monitoring.journal import Journal
from wgan.data._base import Array


class Pictures:
    def __init__(self, watch: Watcher, folder: RunFolder, journal: Journal) -> None:
        self.watch, self.folder, self.journal = watch, folder, journal
        self.painter = ThreadPoolExecutor(1, "wgan-pictures")
        self.under_way: deque[tuple[int, Future[Summary]]] = deque()

    def take(self, step: int) -> None:
        self.under_way.append((step, self.painter.submit(self._develop, step, *self.watch())))

    def _develop(self, step: int, values: Array | None, draw: Callable[[], Array]) -> Summary:
        if values is not None:
            self.folder.save_snapshot(step, torch.from_numpy(values).contiguous())
        return board.picture("samples", draw())

    def log(self, wait: bool) -> None:
        """Write those that are ready, or all. The error of one that failed is raised here."""
        while self.under_way and (wait or self.under_way[0][1].done()):
            step, picture = self.under_way.popleft()
            self.journal.summary(step, picture.result())

    def close(self) -> None:
        self.painter.shutdown(cancel_futures=True)
