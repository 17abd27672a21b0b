"""The processes that share one transport problem. With one process, every call does nothing."""

import atexit
import contextlib
import datetime
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist
from torch import Tensor

from wgan._errors import WganError, explain, first_line
from wgan._shared_memory import Region

T = TypeVar("T")
_TIMEOUT = datetime.timedelta(minutes=10)
_MOST_SHARED = 2**24  # Floats. Each process reads them all, which gloo's ring avoids.


def launch_token() -> str | None:
    """The same text in every restart of one torchrun launch; None without torchrun."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    agent = psutil.Process(os.getppid())
    return f"{os.environ['TORCHELASTIC_RUN_ID']}-{agent.pid}-{agent.create_time():.0f}"


@contextlib.contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise WganError(
            f"Lost contact with another training process ({first_line(error)[:160]}). "
            "The last checkpoint is intact: continue with resume=true."
        ) from error


class Team:
    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        self._halves: list[Tensor] | None = []  # Of the shared memory; None once sharing failed.

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes and prints."""
        return self.rank == 0

    @staticmethod
    def join() -> "Team":
        """Join torchrun's other processes, if there are any."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return Team()
        if not dist.is_initialized():
            with _talking():
                store, rank, size = next(dist.rendezvous("env://", timeout=_TIMEOUT))
                # A restart finds the addresses of the dead workers in the store.
                attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
                nccl = torch.cuda.is_available() and dist.is_nccl_available()
                dist.init_process_group(
                    "cpu:gloo,cuda:nccl" if nccl else "gloo",
                    store=dist.PrefixStore(f"wgan/{attempt}", store),
                    rank=rank,
                    world_size=size,
                    timeout=_TIMEOUT,
                )
            atexit.register(dist.destroy_process_group)
        return Team(dist.get_rank(), dist.get_world_size())

    def share(self, total: int, rank: int | None = None) -> slice:
        rank = self.rank if rank is None else rank
        return slice(rank * total // self.size, (rank + 1) * total // self.size)

    def gather(self, tensors: Sequence[Tensor], total: int) -> list[Tensor]:
        """Every process's rows of each tensor, in one message."""
        if self.size == 1:
            return list(tensors)
        shapes = [(-(-total // self.size), *tensor.shape[1:]) for tensor in tensors]
        count = sum(map(math.prod, shapes))
        shared = self._shared_slots(count, tensors)
        slots = tensors[0].new_empty(self.size, count) if shared is None else shared
        parts = _unpack(slots, shapes)
        for part, tensor in zip(parts, tensors, strict=True):
            part[self.rank, : len(tensor)] = tensor
        if shared is not None:
            self._meet(shared)
        else:
            with _talking():
                dist.all_gather(list(slots), slots[self.rank].clone())
        shares = [self.share(total, rank) for rank in range(self.size)]
        return [
            torch.cat([part[rank, : rows.stop - rows.start] for rank, rows in enumerate(shares)])
            for part in parts
        ]

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size == 1 or not tensors:
            return
        shapes = [tuple(tensor.shape) for tensor in tensors]
        slots = self._shared_slots(sum(map(math.prod, shapes)), tensors)
        if slots is None:
            flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
            with _talking():
                dist.all_reduce(flat)
            torch._foreach_copy_(list(tensors), _unpack(flat, shapes))
            return
        torch._foreach_copy_(_unpack(slots[self.rank], shapes), list(tensors))
        self._meet(slots)
        # In one order everywhere, or rounding would drive the processes' weights apart.
        if not self.leads:
            torch._foreach_copy_(list(tensors), _unpack(slots[0], shapes))
        for slot in slots[1:]:
            torch._foreach_add_(list(tensors), _unpack(slot, shapes))

    def _shared_slots(self, count: int, like: Sequence[Tensor]) -> Tensor | None:
        """(processes, count) floats that all processes see, if they can share memory.

        Two halves take turns, so that nobody overwrites what another is still reading.
        """
        plain = all(each.is_cpu and each.dtype == torch.float32 for each in like)
        if not plain or self._halves is None or count * self.size > _MOST_SHARED:
            return None
        if not self._halves or self._halves[0].shape[1] < count:
            region = self.from_leader(lambda: Region.create(2 * self.size * count))
            memory = None if region is None else region.attach()
            (failed,) = self.largest(memory is None)
            if region is not None and self.leads:
                region.close()
            if failed or memory is None:
                self._halves = None
                return None
            self._halves = list(memory.view(2, self.size, count))
        self._halves.reverse()
        return self._halves[0][:, :count]

    def _meet(self, slots: Tensor) -> None:
        """Wait until all have written their slots. It goes over gloo, which notices a death."""
        most, minus_least = self.largest(slots.shape[1], -slots.shape[1])
        if most != -minus_least:
            raise WganError(
                "The processes have gradients or outputs of different sizes. Make your networks "
                "use the same weights for every batch, or train in one process."
            )

    def largest(self, *numbers: float) -> list[float]:
        if self.size == 1:
            return list(numbers)
        tensor = torch.tensor(numbers, dtype=torch.float64)
        with _talking():
            dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()

    def from_leader(self, task: Callable[[], T]) -> T:
        """Run `task` on the leader alone; all get its result, or its error."""
        if self.size == 1:
            return task()
        message: list[Any] = [None, None]
        if self.leads:
            try:
                message[0] = task()
            except (WganError, OSError) as error:
                message[1] = explain(error)
        with _talking():
            dist.broadcast_object_list(message, device=torch.device("cpu"))
        if message[1] is not None:
            raise WganError(message[1])
        result: T = message[0]
        return result


def _unpack(flat: Tensor, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    """Views of the last axis as consecutive tensors of these shapes."""
    parts = flat.split([math.prod(shape) for shape in shapes], -1)
    return [part.view(flat.shape[:-1] + shape) for part, shape in zip(parts, shapes, strict=True)]
