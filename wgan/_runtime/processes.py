"""The processes that train one run together. With one process, every call does nothing."""

import atexit
import contextlib
import datetime
import importlib
import itertools
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist
from torch import Tensor

from wgan._runtime.device import CPU
from wgan._runtime.errors import WganError, first_line, reason

T = TypeVar("T")
_TIMEOUT = datetime.timedelta(minutes=10)
_launches = itertools.count()


class LostContactError(WganError):
    """A process has died, so no later job can run either."""


def next_launch_token() -> str | None:
    """A name for this program's next run or sweep, which torchrun's restarts give it again."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    agent = psutil.Process(os.getppid())
    run_id = os.environ["TORCHELASTIC_RUN_ID"]
    return f"{run_id}-{agent.pid}-{agent.create_time():.0f}-{next(_launches)}"


@contextlib.contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise LostContactError(
            f"Lost contact with another training process ({first_line(error)[:160]}). "
            "The last checkpoint is intact: continue with resume=true."
        ) from error


def agree_on_attempt(store: dist.Store, rank: int, size: int) -> str:
    """A new name that all living processes share, since the store still holds what dead ones wrote.

    torchrun's count of restarts will not do: it differs between machines.
    """
    if rank > 0:
        ticket = store.add("tickets", 1)
        attempt = store.get(f"answer/{ticket}").decode()
        store.add(f"joined/{attempt}", 1)
        return attempt
    attempt, deadline = uuid.uuid4().hex, time.monotonic() + _TIMEOUT.total_seconds()
    while store.add(f"joined/{attempt}", 0) < size - 1:
        if time.monotonic() > deadline:
            raise RuntimeError("it did not start")
        for ticket in range(1, store.add("tickets", 0) + 1):
            store.set(f"answer/{ticket}", attempt)
        time.sleep(0.02)
    return attempt


class Processes:
    """This process among those that train one run, and what they exchange.

    Every exchange opens with the same short message, which says whether a process has failed. So
    a process that fails anywhere inside `together` finds the others listening.
    """

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        self.leads = rank == 0  # The leader alone writes and prints.
        self._depth, self._failure_is_known = 0, False

    @staticmethod
    def join() -> "Processes":
        """Join torchrun's other processes, if there are any."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return Processes()
        if not dist.is_initialized():
            # Imported later, by the optimisers, it would hold the group in default arguments.
            # The group's threads would outlive it, and could abort the process as Python exits.
            importlib.import_module("torch.distributed.nn")
            with _talking():
                store, rank, size = next(dist.rendezvous("env://", timeout=_TIMEOUT))
                attempt = agree_on_attempt(dist.PrefixStore("wgan", store), rank, size)
                nccl = torch.cuda.is_available() and dist.is_nccl_available()
                dist.init_process_group(
                    "cpu:gloo,cuda:nccl" if nccl else "gloo",
                    store=dist.PrefixStore(attempt, store),
                    rank=rank,
                    world_size=size,
                    timeout=_TIMEOUT,
                )
            atexit.register(dist.destroy_process_group)
        return Processes(dist.get_rank(), dist.get_world_size())

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """All processes leave the block at once, and all with an error if one has an error."""
        self._depth += 1
        try:
            yield
            self.largest()
        except Exception as error:
            if not self._failure_is_known and not isinstance(error, LostContactError):
                self.largest(failure=reason(error))
            raise
        finally:
            self._depth -= 1
            self._failure_is_known &= self._depth > 0

    def largest(self, *numbers: float, failure: str | None = None) -> list[float]:
        """The opening message. It has room for two numbers, and gives the largest of each."""
        if self.size == 1:
            return list(numbers)
        padded = [failure is not None, *numbers, 0, 0][:3]
        message = torch.tensor(padded, dtype=torch.float64, device=CPU)
        failures: list[Any] = [None] * self.size
        with _talking():
            dist.all_reduce(message, dist.ReduceOp.MAX)
            if message[0]:
                dist.all_gather_object(failures, failure)
        self._failure_is_known = bool(message[0])
        if message[0] and failure is None:
            raise WganError(next(failure for failure in failures if failure is not None))
        return message[1 : 1 + len(numbers)].tolist()

    def from_leader(self, task: Callable[[], T]) -> T:
        """Run `task` on the leader alone; all get its result, or its error."""
        with self.together():
            message: list[Any] = [task() if self.leads else None]
        if self.size > 1:
            with _talking():
                dist.broadcast_object_list(message, device=CPU)
        return message[0]

    def share(self, total: int, rank: int | None = None) -> slice:
        rank = self.rank if rank is None else rank
        return slice(rank * total // self.size, (rank + 1) * total // self.size)

    def gather(self, tensors: Sequence[Tensor], total: int) -> list[Tensor]:
        """Every process's share of the `total` rows of each tensor, in one message."""
        if self.size == 1:
            return list(tensors)
        columns = [tensor.reshape(len(tensor), tensor[0].numel()) for tensor in tensors]
        widths = [column.shape[1] for column in columns]
        blocks = columns[0].new_empty(self.size, -(-total // self.size), sum(widths))
        own = torch.empty_like(blocks[0])
        torch.cat(columns, 1, out=own[: len(columns[0])])
        self.largest()
        with _talking():
            dist.all_gather(list(blocks), own)
        shares = [self.share(total, rank) for rank in range(self.size)]
        rows = [blocks[rank, : share.stop - share.start] for rank, share in enumerate(shares)]
        parts = zip(torch.cat(rows).split(widths, 1), tensors, strict=True)
        return [part.reshape(total, *tensor.shape[1:]).contiguous() for part, tensor in parts]

    def add_up(self, terms: Sequence[Tensor | None], like: Sequence[Tensor]) -> list[Tensor | None]:
        """Each term's sum over the processes that have it, laid out `like` those; else None."""
        if self.size == 1:
            return list(terms)
        present = torch.tensor([term is not None for term in terms], dtype=torch.int32, device=CPU)
        self.largest()
        with _talking():
            dist.all_reduce(present)
        sums = {index: terms[index] for index in present.nonzero()[:, 0].tolist()}
        filled = {i: torch.zeros_like(like[i]) if t is None else t for i, t in sums.items()}
        if filled:
            flat = torch.cat([term.reshape(-1) for term in filled.values()])
            self.largest()
            with _talking():
                dist.all_reduce(flat)
            parts = flat.split([term.numel() for term in filled.values()])
            for index, part in zip(filled, parts, strict=True):
                sums[index] = torch.empty_like(like[index]).copy_(part.view(like[index].shape))
        return [sums.get(index) for index in range(len(terms))]
