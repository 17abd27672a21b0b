"""What a checkpoint holds, and under which keys."""

import dataclasses
import io
import math
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from wgan._runs.legacy import checkpoints as legacy
from wgan._runtime import WganError
from wgan._runtime.files import write_atomically
from wgan.data import Spec
from wgan.data._spec import spec_from

FORMAT_VERSION = 7
Weights = dict[str, Any]


@dataclass
class MonitoringState:
    """Where the monitoring of a run stands."""

    progress: float = 0.0
    best_score: float = math.inf
    best_step: int = 0
    first_score: float | None = None
    last_score: float = math.inf
    evaluations_since_best: int = 0
    has_worsened: bool = False  # Whether the last score is clearly worse than the best.
    last_copies: bool = False  # Whether those weights repeat training samples.
    best_copies: bool = False
    log_ends: dict[str, int] = field(default_factory=dict)

    def prefers_best(self, use: str) -> bool:
        """By the option evaluation.use."""
        return use == "best" or (use == "auto" and self.has_worsened)


@dataclass(frozen=True)
class Checkpoint:
    """A run at one step, under the keys of its file. Only resuming needs those with defaults."""

    step: int
    average: Weights
    networks: dict[str, Weights]
    spec: Spec
    codec: dict[str, Any]  # The arguments of the kind's codec.
    critic_role: str | None
    seconds: float = 0.0
    optimizers: dict[str, Any] = field(default_factory=dict)
    monitoring: MonitoringState = field(default_factory=MonitoringState)
    best: "Checkpoint | None" = None  # The best so far, since a later step may replace that file.

    def plain(self) -> dict[str, Any]:
        return vars(self) | {
            "spec": dataclasses.asdict(self.spec),
            "codec": {"kind": self.spec.kind, "settings": self.codec},
            "monitoring": dataclasses.asdict(self.monitoring),
            "best": self.best and self.best.plain(),
        }

    @staticmethod
    def from_plain(saved: dict[str, Any]) -> "Checkpoint":
        typed = {
            "spec": spec_from(saved["spec"]),
            "codec": saved["codec"]["settings"],
            "monitoring": MonitoringState(**saved["monitoring"]),
            "best": saved.get("best") and Checkpoint.from_plain(saved["best"]),
        }
        return Checkpoint(**saved | typed)


def load_weights(network: nn.Module, weights: Weights) -> None:
    try:
        missing, unexpected = network.load_state_dict(weights, strict=False)
        if unexpected or not all(key.startswith(legacy.ADDED_LATER) for key in missing):
            raise RuntimeError(f"missing {missing}, unexpected {unexpected}")
    except RuntimeError as error:
        raise WganError(
            f"The checkpoint does not fit {type(network).__name__} as config.yaml describes it. "
            "Undo your changes to that file or class."
        ) from error


def save(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # Through memory: torch hides the cause of a failed write.
    torch.save({"format_version": FORMAT_VERSION, **content}, buffer)
    write_atomically(path, buffer.getvalue())


def load(path: Path) -> dict[str, Any]:
    return decode(path.read_bytes(), path)


def decode(content: bytes, path: Path) -> dict[str, Any]:
    file = io.BytesIO(content)
    with zipfile.ZipFile(file) as archive:
        # torch.load checks no checksum, and would unpack anything.
        if sum(entry.file_size for entry in archive.infolist()) > file.getbuffer().nbytes:
            raise ValueError("it is compressed")
        if archive.testzip() is not None:
            raise ValueError("its checksum is wrong")
    file.seek(0)
    saved = torch.load(file, map_location="cpu", weights_only=True)
    check_version(version := saved.pop("format_version"), path)
    if version >= 7 or "spec" not in saved:
        return saved
    return legacy.with_a_reading(legacy.migrated(saved) if version < 6 else saved)


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise WganError(
            f"{path} has format version {version}, and this wgan reads up to {FORMAT_VERSION}. "
            "Upgrade wgan."
        )
