"""The processes that share one transport problem. With one process, every call does nothing."""

import atexit
import contextlib
import datetime
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist
from torch import Tensor

from wgan._errors import WganError, explain, first_line

T = TypeVar("T")
_TIMEOUT = datetime.timedelta(minutes=10)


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


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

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
        rows = torch.cat([tensor.reshape(len(tensor), -1) for tensor in tensors], 1)
        most = -(-total // self.size)
        padded = rows.new_zeros(self.size, most, rows.shape[1])
        padded[self.rank, : len(rows)] = rows
        with _talking():
            dist.all_gather(list(padded), padded[self.rank].clone())
        shares = [self.share(total, rank) for rank in range(self.size)]
        whole = torch.cat(
            [part[: s.stop - s.start] for part, s in zip(padded, shares, strict=True)]
        )
        parts = whole.split([tensor[0].numel() for tensor in tensors], 1)
        return [p.reshape(total, *t.shape[1:]) for p, t in zip(parts, tensors, strict=True)]

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size == 1 or not tensors:
            return
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        with _talking():
            dist.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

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
