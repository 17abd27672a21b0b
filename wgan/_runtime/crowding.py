"""Keeping torch's threads from spinning while other programs want the cores.

Between operations, an OpenMP thread spins for milliseconds. On a free core that saves waking it.
On a crowded one it keeps its partner waiting, and steps take many times as long. GNU OpenMP all
but stops spinning while it has more threads than there are cores (its manual, on GOMP_SPINCOUNT),
so idle threads are a switch for that. Unlike fewer working threads, they change no result.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

import psutil
import torch

_SECONDS_A_LOOK = 0.25
_SHARED_AMONG_THREADS = 2**17  # Elements; torch gives a smaller operation to one thread.


@contextlib.contextmanager
def yielding_to_neighbours() -> Iterator[None]:
    if sys.platform != "linux" or (threads := torch.get_num_threads()) == 1:
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(threads, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(threads: int, done: threading.Event) -> None:
    cores = os.sched_getaffinity(0)

    def crowded() -> bool:
        return _used_by_others(cores, done) + threads > len(cores) + 0.3 and not done.is_set()

    while not done.is_set():
        if crowded():
            with _idle_teams(len(cores) // (threads - 1)):
                while crowded():
                    pass


def _used_by_others(cores: set[int], done: threading.Event) -> float:
    """How many of the `cores` other processes keep busy, during one look."""
    psutil.cpu_percent(percpu=True)
    start, own = time.perf_counter(), time.process_time()
    done.wait(_SECONDS_A_LOOK)
    own = (time.process_time() - own) / (time.perf_counter() - start)
    percents = psutil.cpu_percent(percpu=True)
    return float(sum(each for core, each in enumerate(percents) if core in cores) / 100 - own)


@contextlib.contextmanager
def _idle_teams(count: int) -> Iterator[None]:
    """A thread that has shared an operation keeps its team of helpers until it ends."""
    released = threading.Event()

    def lead() -> None:
        torch.ones(_SHARED_AMONG_THREADS)
        released.wait()

    leaders = [threading.Thread(target=lead, daemon=True) for _ in range(count)]
    for leader in leaders:
        leader.start()
    try:
        yield
    finally:
        released.set()
        for leader in leaders:
            leader.join()
